#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/grid.cuh"
#include "kernels/launch.hpp"

namespace fusegrad::kernels {

/// What every CUDA function is given.
struct GridArguments {
  static constexpr std::size_t kMostBytes = 1920;

  alignas(double) unsigned char bytes[kMostBytes];  ///< A copy of the kernel
  Items items;
  int dim;
  CrewMemory memory;
  const std::uint8_t* only = nullptr;  ///< If not null, crews pass over the items whose flag is 0.

  template <class Kernel>
  [[nodiscard]] FUSEGRAD_KERNEL const Kernel& kernel() const {
    static_assert(sizeof(Kernel) <= kMostBytes);
    return *reinterpret_cast<const Kernel*>(bytes);
  }
};

FUSEGRAD_KERNEL std::int64_t thread_number() { return std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

/// Whether this thread has an item, where each has one.
FUSEGRAD_KERNEL bool has_item(const Items& items) {
  if (thread_number() >= items.count) return false;
  if (items.offsets == nullptr) return true;
  const std::int64_t group = items.group_of != nullptr ? items.group_of[thread_number()] : thread_number();
  return items.offsets[group + 1] - items.offsets[group] > kLongestWarpTrip;
}

}  // namespace fusegrad::kernels
