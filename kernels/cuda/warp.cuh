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

/// The doubles of shared memory for each thread: the number of its row, and the matrix with padding.
constexpr int shared_per_thread(int dim) { return 1 + ((dim * dim) | 1); }

FUSEGRAD_KERNEL int lane_in_warp() { return static_cast<int>(threadIdx.x % kWarpSize); }

/// −1 if none is set.
FUSEGRAD_KERNEL int last_bit(unsigned bits) { return kWarpSize - 1 - __clz(static_cast<int>(bits)); }

/// Rows in shared memory, which a whole warp copies as one sequence. The caller waits for the warp before and
/// after, and for the pipeline after a load.
template <class Value>
struct SharedRows {
  Value* first;
  unsigned pitch;
  unsigned count;
  unsigned size;  ///< The numbers in each row

  /// `far(k, row)` is the address in device memory of number k of the sequence, which is in that row.
  ///
  /// A load passes no register, so all are on their way at once, though the loop stays small. Unrolled, its
  /// addresses would all be worked out ahead of a fold, and fill the registers.
  template <bool Load, class Far>
  FUSEGRAD_KERNEL void copy(const Far& far) const {
    FUSEGRAD_ROLLED for (unsigned k = lane_in_warp(); k < count * size; k += kWarpSize) {
      const unsigned row = k / size;
      Value* near = first + k + row * (pitch - size);
      if constexpr (Load) {
        __pipeline_memcpy_async(near, far(k, row), sizeof(Value));
      } else {
        *far(k, row) = *near;
      }
    }
  }

  /// For rows that lie one after another in device memory.
  template <bool Load, class Global>
  FUSEGRAD_KERNEL void copy_block(Global* start) const {
    copy<Load>([start](unsigned k, unsigned /*row*/) { return start + k; });
  }
};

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
    copy<true, Real>(base, rows[0], stride, count);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncwarp();
    FUSEGRAD_FOR(j, 0, count) out[j] = own_row<Real>(count)[j];
    __syncwarp();
  }

  template <class Real>
  static FUSEGRAD_KERNEL void store(Real* base, const Rows<Real>& rows, std::size_t stride, int count,
                                    const Real* in) {
    if (!whole_warp(base, -count)) return Lanes<Real>::store(base, rows.data(), stride, count, in);
    FUSEGRAD_FOR(j, 0, count) own_row<Real>(count)[j] = in[j];
    copy<false, Real>(base, rows[0], stride, count);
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

  /// The warp's part of shared memory has the number of each thread's row, and then the rows.
  static FUSEGRAD_KERNEL double* shared() {
    return fusegrad_shared_memory + (threadIdx.x - lane_in_warp()) * shared_per_thread(Base::kCapacity);
  }

  /// An odd pitch puts the threads' rows in different banks.
  template <class Real>
  static FUSEGRAD_KERNEL SharedRows<Real> shared_rows(unsigned count) {
    return {reinterpret_cast<Real*>(shared() + kWarpSize), count | 1, kWarpSize, count};
  }

  template <class Real>
  static FUSEGRAD_KERNEL Real* own_row(int count) {
    const SharedRows<Real> rows = shared_rows<Real>(count);
    return rows.first + lane_in_warp() * rows.pitch;
  }

  /// The rows of a plain batch are one block, whose addresses take far fewer instructions.
  template <bool Load, class Real, class Global>
  static FUSEGRAD_KERNEL void copy(Global* base, Index own, std::size_t stride, unsigned count) {
    const auto rows = shared_rows<Real>(count);
    auto* numbers = reinterpret_cast<Index*>(shared());
    numbers[lane_in_warp()] = own;
    __syncwarp();
    const Index first = numbers[0];
    if (stride == count && __ballot_sync(kWholeWarp, own - first != lane_in_warp()) == 0)
      return rows.template copy_block<Load>(base + first * stride);
    rows.template copy<Load>(
        [=](unsigned k, unsigned row) { return base + numbers[row] * stride + (k - row * count); });
  }
};

}  // namespace fusegrad::kernels
