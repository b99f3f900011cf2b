/// Gives each CUDA thread one lane of the kernels that the CPU runs on SIMD registers.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/cuda/choices.hpp"
#include "kernels/cuda/table.hpp"
#include "kernels/cuda/tuning.hpp"
#include "kernels/cuda/warp.cuh"

namespace fusegrad::kernels {

template <class Dim>
inline constexpr unsigned kThreads = tuning::threads_for(Dim::kCapacity);

FUSEGRAD_KERNEL std::int64_t thread_number() { return std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

template <class Kernel>
FUSEGRAD_KERNEL const Kernel& kernel_in(const GridArguments& arguments) {
  static_assert(sizeof(Kernel) <= GridArguments::kMostBytes && std::is_trivially_copyable_v<Kernel>);
  return *reinterpret_cast<const Kernel*>(arguments.kernel);
}

template <class Kernel>
__global__ void run_rows(const __grid_constant__ GridArguments arguments) {
  const Items& items = arguments.items;
  if (thread_number() >= items.count) return;
  const auto position = static_cast<Index>(thread_number());
  kernel_in<Kernel>(arguments)(items.list != nullptr ? items.list[position] : position);
}

// The 1 in the launch bounds keeps ptxas from spilling a register or two to fit one more block.
template <class Kernel, class Real, class Dim>
__global__ void __launch_bounds__(kThreads<Dim>, 1)
    run_tiles(const __grid_constant__ GridArguments arguments) {
  using Lane = std::conditional_t<Kernel::kTraits.lanes == LaneKind::simd_float64, double, Real>;
  Lane* scratch = static_cast<Lane*>(arguments.scratch) + thread_number() * arguments.scratch_each;
  for (std::int64_t item = thread_number(); item < arguments.items.count;
       item += std::int64_t{gridDim.x} * blockDim.x) {
    kernel_in<Kernel>(arguments)(Tile<Lane, InWarp<Dim>>{InWarp<Dim>(arguments.dim), static_cast<Index>(item),
                                                         arguments.items, scratch});
    if constexpr (Dim::kFixed) return;  // None of these has scratch, and a loop would cost registers.
  }
}

template <class Kernel, class Real, class Dim>
GridFunction tile_function() {
  return {.function = run_tiles<Kernel, Real, Dim>,
          .threads = kThreads<Dim>,
          .shared_bytes = sizeof(double) * InWarp<Dim>::kSharedPerThread * kThreads<Dim>,
          .capacity = Dim::kCapacity};
}

// These are without a function, unless there is one of their kind for this launch.
GridFunction fixed_size_function_for(const Launch& launch);
GridFunction team_function_for(const Launch& launch);

}  // namespace fusegrad::kernels
