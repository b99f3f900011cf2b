/// Gives each CUDA thread one lane of the kernels that the CPU runs on SIMD registers, at a fixed size.
#pragma once

#include "kernels/cuda/arguments.cuh"
#include "kernels/cuda/warp.cuh"

namespace fusegrad::kernels {

// The 1 in the launch bounds keeps ptxas from spilling a register or two to fit one more block.
template <class Kernel, class Real, int D, unsigned Threads>
__global__ void __launch_bounds__(Threads, 1)
    run_in_registers(const __grid_constant__ GridArguments arguments) {
  using Dim = InWarp<Fixed<D>>;
  if (!has_item(arguments.items)) return;
  arguments.kernel<Kernel>()(
      Tile<Real, Dim>{Dim(D), static_cast<Index>(thread_number()), arguments.items, nullptr});
}

}  // namespace fusegrad::kernels
