/// What the marks of linalg/sharing.hpp mean to a crew. A source file includes this ahead of all the kernels.
///
/// The shape of the block says who shares what: a crew has `blockDim.x` threads, and an item has `blockDim.y`
/// crews. Both are powers of two. An item that has more than a warp has the whole block.
#pragma once

#define FUSEGRAD_IN_CREWS
#include "kernels/cuda/grid.cuh"
#include "kernels/linalg/sharing.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): `i` is being declared.
#define FUSEGRAD_PARTITION(sharers, i, begin, end)                                               \
  FUSEGRAD_ROLLED for (int i = (begin) + Sharing<sharers>::rank(), i##_end = (end); i < i##_end; \
                       i += Sharing<sharers>::count())
// NOLINTEND(bugprone-macro-parentheses)
#define FUSEGRAD_TOGETHER(among) \
  for (ScopedBarrier<Sharing<Among::among>> of_##among; of_##among.is_first_iteration();)
#define FUSEGRAD_SPREAD(...) FUSEGRAD_SHARE(crew, __VA_ARGS__)
#define FUSEGRAD_ONCE(among) FUSEGRAD_SHARE(among, once_in_##among, 0, 1)

namespace fusegrad::kernels {

__device__ __forceinline__ unsigned thread_in_block() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

template <Among Sharers>
struct Sharing {
  static __device__ __forceinline__ unsigned threads() {
    return Sharers == Among::crew ? blockDim.x : blockDim.x * blockDim.y;
  }

  static __device__ __forceinline__ int count() {
    return static_cast<int>(Sharers == Among::crews ? blockDim.y : threads());
  }

  static __device__ __forceinline__ int rank() {
    if constexpr (Sharers == Among::crew) return static_cast<int>(threadIdx.x);
    return static_cast<int>(Sharers == Among::crews ? threadIdx.y : threadIdx.x + blockDim.x * threadIdx.y);
  }

  static FUSEGRAD_OUT_OF_LINE void wait() {
    if (threads() > kWarpSize) {
      __syncthreads();
    } else {
      __syncwarp(mask(threads()));
    }
  }

  /// `join` need not commute, as `max` does not with a NaN: all take the first thread's result.
  template <class Real, class Join>
  static FUSEGRAD_OUT_OF_LINE Real reduce(Real x, Join join) {
    const unsigned width = threads() < kWarpSize ? threads() : kWarpSize;
    FUSEGRAD_ROLLED for (unsigned gap = width / 2; gap > 0; gap /= 2) {
      x = join(x, __shfl_xor_sync(mask(width), x, static_cast<int>(gap), static_cast<int>(width)));
    }
    if (threads() <= kWarpSize) return __shfl_sync(mask(width), x, 0, static_cast<int>(width));
    __syncthreads();
    if (thread_in_block() % kWarpSize == 0) fusegrad_shared_memory[thread_in_block() / kWarpSize] = x;
    __syncthreads();
    x = static_cast<Real>(fusegrad_shared_memory[0]);
    FUSEGRAD_ROLLED for (unsigned warp = 1; warp < threads() / kWarpSize; ++warp) {
      x = join(x, static_cast<Real>(fusegrad_shared_memory[warp]));
    }
    return x;
  }

 private:
  static __device__ __forceinline__ unsigned mask(unsigned width) {
    return ~0U >> (kWarpSize - width) << (thread_in_block() % kWarpSize & -width);
  }
};

/// The doubles at the start of shared memory that `reduce` uses: one for each warp that a block can have.
inline constexpr int kReductionBoard = 32;

template <Among Sharers, class Real>
__device__ __forceinline__ Real sum_among(Real x) {
  return Sharing<Sharers>::reduce(x, [](Real a, Real b) { return a + b; });
}

template <Among Sharers, class Real>
__device__ __forceinline__ Real max_among(Real x) {
  return Sharing<Sharers>::reduce(x, [](Real a, Real b) { return a > b ? a : b; });
}

template <Among Sharers>
__device__ __forceinline__ bool all_among(bool holds) {
  return sum_among<Sharers>(holds ? 0.0F : 1.0F) == 0;
}

}  // namespace fusegrad::kernels
