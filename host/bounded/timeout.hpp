#pragma once

#include <algorithm>
#include <chrono>

namespace fusegrad::host {

/// At most a day, so that now + timeout fits the clock's type.
inline std::chrono::nanoseconds bounded(std::chrono::nanoseconds timeout) {
  return std::min<std::chrono::nanoseconds>(timeout, std::chrono::hours(24));
}

}  // namespace fusegrad::host
