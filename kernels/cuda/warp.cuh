/// Coalesced loads and stores of row-major arrays.
///
/// A thread that reads its own row makes each load of its warp touch 32 cache lines. So the warp reads its 32
/// rows as one sequence, neighbouring threads taking neighbouring numbers, and sorts them out in shared
/// memory. The rows need not be consecutive.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/grid.cuh"
#include "kernels/linalg/rows.hpp"

#ifdef __CUDACC__
#include <cuda_pipeline_primitives.h>
#endif

namespace fusegrad::kernels {

/// The doubles of shared memory for each thread: where its matrix starts, and the matrix with padding.
constexpr int shared_per_thread(int dim) { return 1 + ((dim * dim) | 1); }

/// A fixed dimension whose rows move a warp at a time.
template <class Dim>
struct InWarp : Dim {
  using Dim::Dim;
};

template <class Base>
struct Transfer<InWarp<Base>> {
  template <class Real>
  static FUSEGRAD_KERNEL void load(const Real* base, const Rows<Real>& rows, std::size_t stride, int count,
                                   Real* out) {
    if (stride == 0 || !whole_warp(base, count))
      return Lanes<Real>::load(base, rows.data(), stride, count, out);
    const Tile<const Real, Real> tile(base + rows[0] * stride, count);
    __syncwarp();
    // These copies pass no register, so all are on their way at once, though the loop stays small. Unrolled,
    // its addresses would all be worked out ahead of a fold, and fill the registers.
    FUSEGRAD_ROLLED for (int k = 0; k < count; ++k)
        __pipeline_memcpy_async(&tile.shared(k), &tile.global(k), sizeof(Real));
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncwarp();
    FUSEGRAD_FOR(j, 0, count) out[j] = tile.own(j);
    __syncwarp();
  }

  template <class Real>
  static FUSEGRAD_KERNEL void store(Real* base, const Rows<Real>& rows, std::size_t stride, int count,
                                    const Real* in) {
    if (!whole_warp(base, -count)) return Lanes<Real>::store(base, rows.data(), stride, count, in);
    const Tile<Real, Real> tile(base + rows[0] * stride, count);
    FUSEGRAD_FOR(j, 0, count) tile.own(j) = in[j];
    __syncwarp();
    FUSEGRAD_ROLLED for (int k = 0; k < count; ++k) tile.global(k) = tile.shared(k);
    __syncwarp();
  }

 private:
  /// At the end of a batch, or among groups of unequal size, some threads are elsewhere. The rest then move
  /// their own rows, so no kernel has to keep idle threads in step. Threads that came different ways can meet
  /// in a function that is not inlined, so they also compare which transfer they are making.
  static FUSEGRAD_KERNEL bool whole_warp(const void* base, int transfer) {
    const auto key = reinterpret_cast<std::uintptr_t>(base) ^ (static_cast<std::uint64_t>(transfer) << 52);
    int same = 0;
    return __activemask() == ~0U && __match_all_sync(~0U, key, &same) != 0;
  }

  /// One warp's rows. This thread's turn k is number `32 k + lane` of their sequence.
  template <class Global, class Real>
  class Tile {
   public:
    FUSEGRAD_KERNEL Tile(Global* own_row, int count) : lane_(threadIdx.x % kWarpSize), count_(count) {
      double* shared = fusegrad_shared_memory + (threadIdx.x - lane_) * shared_per_thread(Base::kCapacity);
      starts_ = reinterpret_cast<Global**>(shared);
      values_ = reinterpret_cast<Real*>(shared + kWarpSize);
      starts_[lane_] = own_row;
    }

    [[nodiscard]] FUSEGRAD_KERNEL Global& global(int k) const { return starts_[row(k)][column(k)]; }
    [[nodiscard]] FUSEGRAD_KERNEL Real& shared(int k) const { return at(row(k), column(k)); }
    [[nodiscard]] FUSEGRAD_KERNEL Real& own(int j) const { return at(lane_, j); }

   private:
    [[nodiscard]] FUSEGRAD_KERNEL unsigned row(int k) const { return (k * kWarpSize + lane_) / count_; }
    [[nodiscard]] FUSEGRAD_KERNEL unsigned column(int k) const { return (k * kWarpSize + lane_) % count_; }

    /// An odd pitch puts the threads' rows in different banks.
    [[nodiscard]] FUSEGRAD_KERNEL Real& at(unsigned i, unsigned j) const {
      return values_[i * (count_ | 1) + j];
    }

    unsigned lane_;
    unsigned count_;
    Global** starts_;
    Real* values_;
  };
};

}  // namespace fusegrad::kernels
