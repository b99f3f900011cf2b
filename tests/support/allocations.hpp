#pragma once

#include <cstddef>

namespace fusegrad::test {

/// How often the program has called `operator new`. Linking with allocations.cpp replaces that.
std::size_t allocations_so_far();

}  // namespace fusegrad::test
