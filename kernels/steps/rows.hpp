/// Moves numbers between lanes and row-major arrays.
#pragma once

#include <array>
#include <cstddef>
#include <limits>

#include "kernels/linalg/array.hpp"

namespace fusegrad::kernels {

/// The row that each lane works on. A lane with no work repeats another's row, so that it reads valid
/// memory and writes the same values again.
template <class Lane>
using Rows = std::array<Index, kWidth<Lane>>;

/// How many rows of a square matrix move at once: all if it fits in registers, and otherwise one.
template <class Dim>
inline constexpr int kStrip = Dim::kFixed ? Dim::kCapacity : 1;

/// The way of rows between memory and lanes. cuda/warp.cuh has another.
template <class Dim>
struct Transfer {
  template <class Lane>
  static FUSEGRAD_KERNEL void load(const RealOf<Lane>* base, const Rows<Lane>& rows, std::size_t stride,
                                   int count, Lane* out) {
    Lanes<Lane>::load(base, rows.data(), stride, count, out);
  }

  template <class Lane>
  static FUSEGRAD_KERNEL void store(RealOf<Lane>* base, const Rows<Lane>& rows, std::size_t stride, int count,
                                    const Lane* in) {
    Lanes<Lane>::store(base, rows.data(), stride, count, in);
  }
};

/// The rows from `first` on, of `count` in all.
template <class Lane>
FUSEGRAD_KERNEL Rows<Lane> rows_from(Index first, Index count) {
  Rows<Lane> rows;
  FUSEGRAD_FOR(lane, 0, kWidth<Lane>) rows[lane] = lane < count - first ? first + lane : first;
  return rows;
}

/// `table[rows]`.
template <std::size_t Width>
FUSEGRAD_KERNEL std::array<Index, Width> look_up(const Index* table, std::array<Index, Width> rows) {
  FUSEGRAD_FOR(lane, 0, static_cast<int>(Width)) rows[lane] = table[rows[lane]];
  return rows;
}

/// Starts `size` values of each row on their way into the cache. One lane alone has no use for it.
template <class Lane, class Value>
FUSEGRAD_KERNEL void prefetch(const Value* base, const Rows<Lane>& rows, std::size_t stride, int size) {
  if constexpr (kWidth<Lane> > 1) {
    constexpr int kPerLine = 64 / sizeof(Value);
    FUSEGRAD_FOR(line, 0, (size + kPerLine - 1) / kPerLine) {
      FUSEGRAD_FOR(lane, 0, kWidth<Lane>) __builtin_prefetch(base + rows[lane] * stride + line * kPerLine);
    }
  }
}

/// The same for part `part` of the next tile, in parts of `size` values for each lane, if its rows follow
/// these. It goes in the order of the addresses, so that the hardware's own prefetcher joins in.
template <class Lane, class Value>
FUSEGRAD_KERNEL void prefetch_next_tile(const Value* base, const Rows<Lane>& rows, std::size_t stride,
                                        int part, int size) {
  if constexpr (kWidth<Lane> > 1) {
    constexpr int kPerLine = 64 / sizeof(Value);
    const Value* start = base + (rows[0] + std::size_t{kWidth<Lane>}) * stride + part * size * kWidth<Lane>;
    FUSEGRAD_FOR(line, 0, (size * kWidth<Lane> + kPerLine - 1) / kPerLine)
      __builtin_prefetch(start + line * kPerLine);
  }
}

/// One value of each row, converted from any type, statuses included.
template <class Lane, class Value>
FUSEGRAD_KERNEL Lane gather(const Value* base, const Rows<Lane>& rows, std::size_t stride = 1) {
  Lane x{};
  FUSEGRAD_FOR(lane, 0, kWidth<Lane>)
    Lanes<Lane>::set(x, lane, static_cast<RealOf<Lane>>(base[rows[lane] * stride]));
  return x;
}

/// Loads (S + Sᵀ)/2, and returns Σ |Sᵢⱼ − Sⱼᵢ|, which is not finite if one of those entries is not. It
/// prefetches the `coming` rows, or else the next tile's.
template <class Lane, class Dim, class Size = Dim>
FUSEGRAD_KERNEL Lane load_symmetric(const RealOf<Lane>* base, std::size_t stride, const Rows<Lane>& rows,
                                    Symmetric<Lane, Dim>& cov, const Rows<Lane>* coming = nullptr) {
  const int dim = Size(cov.dim());
  Lane asymmetry{};
  Lane strip[kStrip<Dim> * Size::kCapacity];
  FUSEGRAD_UNROLL for (int top = 0; top < dim; top += kStrip<Dim>) {
    if (coming != nullptr) {
      prefetch<Lane>(base + top * dim, *coming, stride, kStrip<Dim> * dim);
    } else {
      prefetch_next_tile<Lane>(base, rows, stride, top, kStrip<Dim> * dim);
    }
    Transfer<Dim>::load(base + top * dim, rows, stride, kStrip<Dim> * dim, strip);
    FUSEGRAD_FOR(row, 0, kStrip<Dim>) {
      const int i = top + row;
      Lane row_asymmetry{};
      FUSEGRAD_FOR(j, 0, i) {
        const Lane gap = strip[row * dim + j] - cov(i, j);
        cov(i, j) += 0.5F * gap;
        row_asymmetry += abs(gap);
      }
      asymmetry += row_asymmetry;
      FUSEGRAD_FOR(j, i, dim) cov(j, i) = strip[row * dim + j];
    }
  }
  return asymmetry;
}

template <class Lane, class Dim>
FUSEGRAD_SHARED Symmetric<Lane, Dim> load_matrix(const RealOf<Lane>* base, const Rows<Lane>& rows, Dim dim) {
  Symmetric<Lane, Dim> matrix(dim);
  load_symmetric(base, dim * dim, rows, matrix);
  return matrix;
}

template <class Lane, class Dim>
FUSEGRAD_SHARED Vector<Lane, Dim> load_vector(const RealOf<Lane>* base, const Rows<Lane>& rows, Dim dim) {
  Vector<Lane, Dim> vector(dim);
  Transfer<Dim>::load(base, rows, dim, dim, &vector[0]);
  return vector;
}

template <class Lane>
FUSEGRAD_KERNEL void store(RealOf<Lane>* base, const Rows<Lane>& rows, Lane x) {
  Lanes<Lane>::store(base, rows.data(), 1, 1, &x);
}

template <class Lane, class Dim>
FUSEGRAD_SHARED void store(RealOf<Lane>* base, const Rows<Lane>& rows, const Vector<Lane, Dim>& x) {
  Transfer<Dim>::store(base, rows, x.dim(), x.dim(), &x[0]);
}

template <class Lane, class Dim, class Size = Dim>
FUSEGRAD_SHARED void store(RealOf<Lane>* base, const Rows<Lane>& rows, const Symmetric<Lane, Dim>& a) {
  const int dim = Size(a.dim());
  Lane strip[kStrip<Dim> * Size::kCapacity];
  FUSEGRAD_UNROLL for (int top = 0; top < dim; top += kStrip<Dim>) {
    FUSEGRAD_FOR(row, 0, kStrip<Dim>) {
      const int i = top + row;
      FUSEGRAD_FOR(j, 0, i) strip[row * dim + j] = a(i, j);
      FUSEGRAD_FOR(j, i, dim) strip[row * dim + j] = a(j, i);
    }
    prefetch_next_tile<Lane>(base, rows, dim * dim, top, kStrip<Dim> * dim);
    Transfer<Dim>::store(base + top * dim, rows, dim * dim, kStrip<Dim> * dim, strip);
  }
}

template <class Lane>
FUSEGRAD_SHARED void store_status(Status* base, const Rows<Lane>& rows, Lane status) {
  if (any(!is_ok(status))) {
    FUSEGRAD_FOR(lane, 0, kWidth<Lane>) base[rows[lane]] = status_of(status, lane);
  } else {
    FUSEGRAD_FOR(lane, 0, kWidth<Lane>) base[rows[lane]] = Status::ok;
  }
}

/// Fills one row with NaN, so that what was computed from bad input cannot pass for a result.
template <class Real>
FUSEGRAD_RARE void blank(Real* base, std::size_t row, int size) {
  for (int k = 0; k < size; ++k) base[row * size + k] = std::numeric_limits<Real>::quiet_NaN();
}

}  // namespace fusegrad::kernels
