#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include <sys/mman.h>

namespace fusegrad::host {

/// Reserves room for `count` values in each column. A large column asks for huge pages, as NumPy's arrays do,
/// since faulting in small pages takes longer than filling them.
template <class... T>
void reserve_columns(std::size_t count, std::vector<T>&... columns) {
  constexpr std::size_t kHugePage = 1 << 21;
  const auto reserve = [count](auto& column) {
    column.reserve(count);
    void* start = column.data();
    std::size_t bytes = count * sizeof(*column.data());
    if (std::align(kHugePage, kHugePage, start, bytes) != nullptr)
      ::madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  };
  (reserve(columns), ...);
}

}  // namespace fusegrad::host
