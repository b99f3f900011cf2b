/// The one mark of linalg/sharing.hpp that means something to a team, whose threads all have each scalar that
/// is to be stored. A source file includes this ahead of all the kernels.
#pragma once

#include "kernels/cuda/grid.cuh"

#define FUSEGRAD_ONCE(among) \
  for (ScopedBarrier<AnyTeam> barrier; barrier.is_first_iteration() && threadIdx.x == 0;)

namespace fusegrad::kernels {

/// A team is one row of its block.
struct AnyTeam {
  static __device__ __forceinline__ void wait() {
    __syncwarp(~0U >> (kWarpSize - blockDim.x) << threadIdx.y * blockDim.x % kWarpSize);
  }
};

}  // namespace fusegrad::kernels
