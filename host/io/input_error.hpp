#pragma once

#include <cstddef>
#include <stdexcept>
#include <string_view>

#include <fmt/format.h>

namespace fusegrad::host {

/// A file that cannot be used at all.
class InputError : public std::runtime_error {
 public:
  InputError(std::string_view file, std::string_view cause)
      : runtime_error(fmt::format("{}: {}", file, cause)) {}
  InputError(std::string_view file, std::size_t line, std::string_view cause)
      : runtime_error(fmt::format("{}:{}: {}", file, line, cause)) {}
};

}  // namespace fusegrad::host
