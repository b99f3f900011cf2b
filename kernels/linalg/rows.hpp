/// Moves numbers between lanes and row-major arrays.
#pragma once

#include <array>
#include <cstddef>
#include <limits>

#include "kernels/linalg/array.hpp"

namespace fusegrad::kernels {

template <class Lane>
struct RowsOf {
  using Type = std::array<Index, kWidth<Lane>>;
};

/// The row that each lane works on. A lane with no work repeats another's row, so that it reads valid
/// memory and writes the same values again. Where a row repeats, the last lane's values stay.
template <class Lane>
using Rows = typename RowsOf<Lane>::Type;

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
  FUSEGRAD_EACH(lane, kWidth<Lane>) rows[lane] = lane < count - first ? first + lane : first;
  return rows;
}

template <class Lane>
FUSEGRAD_KERNEL Rows<Lane> first_rows() {
  return rows_from<Lane>(0, kWidth<Lane>);
}

/// Views a tile's numbers in place. A copy would go through a register, and each would then have to be
/// extracted.
template <class Lane>
FUSEGRAD_KERNEL const Rows<Lane>& rows_at(const Index* numbers) {
  return *reinterpret_cast<const Rows<Lane>*>(numbers);
}

/// `table[rows]`, or the rows themselves if there is no table.
template <std::size_t Width>
FUSEGRAD_KERNEL std::array<Index, Width> look_up(const Index* table, std::array<Index, Width> rows) {
  if (table == nullptr) return rows;
  FUSEGRAD_EACH(lane, static_cast<int>(Width)) rows[lane] = table[rows[lane]];
  return rows;
}

/// Rows that will be needed soon.
template <class Lane>
struct Prefetch {
  bool consecutive = true;
  Index first = 0;       ///< If they are consecutive
  Rows<Lane> rows{};     ///< If they are not consecutive
  bool fetched = false;  ///< Whether the caller has prefetched them itself
};

/// The first cache can wait for only a few lines at once, so it suits only the smallest matrices.
inline constexpr int kFirstCache = 3;
inline constexpr int kSecondCache = 2;

/// Starts `size` values of each row on their way into the cache. One lane alone has no use for it.
template <class Lane, class Value>
FUSEGRAD_KERNEL void prefetch(const Value* base, const Rows<Lane>& rows, std::size_t stride, int size) {
  if constexpr (kWidth<Lane> > 1) {
    constexpr int kPerLine = 64 / sizeof(Value);
    FUSEGRAD_EACH(lane, kWidth<Lane>) {
      const Value* start = base + rows[lane] * stride;
      FUSEGRAD_FOR(line, 0, (size + kPerLine - 1) / kPerLine)
        __builtin_prefetch(start + line * kPerLine, 0, kSecondCache);
      // A row may start anywhere in a line.
      if (size % kPerLine != 1) __builtin_prefetch(start + size - 1, 0, kSecondCache);
    }
  }
}

/// Prefetches part `part` of a tile whose rows are those from `first` on, in parts of `size` values for
/// each lane. It goes in the order of the addresses, so that the hardware's own prefetcher joins in.
template <class Lane, int Cache = kSecondCache, class Value>
FUSEGRAD_KERNEL void prefetch_consecutive(const Value* base, std::size_t first, std::size_t stride, int part,
                                          int size) {
  if constexpr (kWidth<Lane> > 1) {
    constexpr int kPerLine = 64 / sizeof(Value);
    const Value* start = base + first * stride + part * size * kWidth<Lane>;
    FUSEGRAD_FOR(line, 0, (size * kWidth<Lane> + kPerLine - 1) / kPerLine)
      __builtin_prefetch(start + line * kPerLine, 0, Cache);
  }
}

/// Prefetches for a kernel that takes small rows in turn, and is done with a tile in a few dozen nanoseconds.
template <class Lane, class Value>
FUSEGRAD_KERNEL void prefetch_small(const Value* base, const Rows<Lane>& rows, std::size_t stride, int size) {
  prefetch_consecutive<Lane, kFirstCache>(base, std::size_t{4 * kWidth<Lane>} + rows[0], stride, 0, size);
}

/// Prefetches `size` values of a matrix from its row `top` on: for the rows in `to_prefetch`, or else those
/// two tiles on.
template <class Lane, class Value>
FUSEGRAD_KERNEL void prefetch_strip(const Value* base, const Rows<Lane>& rows, std::size_t stride, int top,
                                    int size, int dim, const Prefetch<Lane>* to_prefetch) {
  if (to_prefetch != nullptr && to_prefetch->fetched) return;
  if (to_prefetch == nullptr && size == dim * dim && dim <= 3)
    return prefetch_small<Lane>(base, rows, stride, size);
  if (to_prefetch != nullptr && !to_prefetch->consecutive)
    return prefetch<Lane>(base + top * dim, to_prefetch->rows, stride, size);
  prefetch_consecutive<Lane>(
      base, to_prefetch != nullptr ? to_prefetch->first : std::size_t{2 * kWidth<Lane>} + rows[0], stride,
      top, size);
}

template <class Lane, class Value>
FUSEGRAD_KERNEL void prefetch(const Value* base, const Prefetch<Lane>& to_prefetch, std::size_t stride,
                              int size) {
  if constexpr (kWidth<Lane> > 1)
    prefetch_strip<Lane>(base, to_prefetch.rows, stride, 0, size, 0, &to_prefetch);
}

/// One value of each row, converted from any type, statuses included.
template <class Lane, class Value>
FUSEGRAD_KERNEL Lane gather(const Value* base, const std::array<Index, kWidth<Lane>>& rows,
                            std::size_t stride = 1) {
  Lane x{};
  FUSEGRAD_FOR(lane, 0, kWidth<Lane>)
    Lanes<Lane>::set(x, lane, static_cast<RealOf<Lane>>(base[rows[lane] * stride]));
  return x;
}

/// A whole array of each row, converted from any type. It is slow, and meant for a change of precision.
template <class Lane, class Value, class Dim>
FUSEGRAD_PRIMITIVE Vector<Lane, Dim> gather_vector(const Value* base, std::size_t stride,
                                                   const Rows<Lane>& rows, Dim dim) {
  Vector<Lane, Dim> x(dim);
  FUSEGRAD_SHARE(crew, i, 0, dim) x[i] = gather<Lane>(base + i, rows, stride);
  return x;
}

/// The symmetric part.
template <class Lane, class Value, class Dim>
FUSEGRAD_PRIMITIVE Symmetric<Lane, Dim> gather_symmetric(const Value* base, std::size_t stride,
                                                         const Rows<Lane>& rows, Dim dim) {
  Symmetric<Lane, Dim> a(dim);
  FUSEGRAD_SHARE(crew, i, 0, dim) {
    for (int j = 0; j <= i; ++j) {
      a(i, j) = 0.5F * (gather<Lane>(base + i * dim + j, rows, stride) +
                        gather<Lane>(base + j * dim + i, rows, stride));
    }
  }
  return a;
}

/// The opposite of `gather`.
template <class Lane, class Value>
FUSEGRAD_KERNEL void scatter(Value* base, const Rows<Lane>& rows, Lane x, std::size_t stride = 1) {
  FUSEGRAD_ONCE(crew)
    FUSEGRAD_FOR(lane, 0, kWidth<Lane>)
      base[rows[lane] * stride] = static_cast<Value>(Lanes<Lane>::get(x, lane));
}

template <class Lane, class Value, class Dim>
FUSEGRAD_PRIMITIVE void scatter(Value* base, const Rows<Lane>& rows, const Symmetric<Lane, Dim>& a) {
  const int dim = a.dim();
  for (int k = 0; k < dim * dim; ++k)
    scatter(base + k, rows, a(max(k / dim, k % dim), min(k / dim, k % dim)), dim * dim);
}

/// Loads (S + Sᵀ)/2, and returns Σ |Sᵢⱼ − Sⱼᵢ|, which is not finite if one of those entries is not. It
/// prefetches the rows in `to_prefetch`, or else a later tile's.
template <class Lane, class Dim, class Size = Dim>
FUSEGRAD_KERNEL Lane load_symmetric(const RealOf<Lane>* base, std::size_t stride, const Rows<Lane>& rows,
                                    Symmetric<Lane, Dim>& cov, const Prefetch<Lane>* to_prefetch = nullptr) {
  const int dim = Size(cov.dim());
  Lane asymmetry = -Lane{};
  Lane strip[kStrip<Dim> * Size::kCapacity];
  FUSEGRAD_UNROLL for (int top = 0; top < dim; top += kStrip<Dim>) {
    prefetch_strip<Lane>(base, rows, stride, top, kStrip<Dim> * dim, dim, to_prefetch);
    Transfer<Dim>::load(base + top * dim, rows, stride, kStrip<Dim> * dim, strip);
    FUSEGRAD_FOR(row, 0, kStrip<Dim>) {
      const int i = top + row;
      Lane row_asymmetry = -Lane{};  // The compiler may drop an addition to −0, but not one to 0.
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

// In these, a stride of 0 gives every lane the same values.

template <class Lane, InOneLane Dim>
FUSEGRAD_PRIMITIVE Symmetric<Lane, Dim> load_symmetric_part(const RealOf<Lane>* base, std::size_t stride,
                                                            const Rows<Lane>& rows, Dim dim) {
  Symmetric<Lane, Dim> matrix(dim);
  load_symmetric(base, stride, rows, matrix);
  return matrix;
}

template <class Lane, InOneLane Dim>
FUSEGRAD_PRIMITIVE Vector<Lane, Dim> load_vector(const RealOf<Lane>* base, std::size_t stride,
                                                 const Rows<Lane>& rows, Dim dim) {
  Vector<Lane, Dim> vector(dim);
  Transfer<Dim>::load(base, rows, stride, dim, &vector[0]);
  return vector;
}

template <class Lane, InOneLane Height, class Width>
FUSEGRAD_PRIMITIVE Matrix<Lane, Height, Width> load_matrix(const RealOf<Lane>* base, std::size_t stride,
                                                           const Rows<Lane>& rows, Height height,
                                                           Width width) {
  Matrix<Lane, Height, Width> matrix(Extents<Height, Width>(height, width));
  FUSEGRAD_FOR(i, 0, height) Transfer<Width>::load(base + i * width, rows, stride, width, matrix.row(i));
  return matrix;
}

template <class Lane, class Height, class Width>
FUSEGRAD_PRIMITIVE void store(RealOf<Lane>* base, const Rows<Lane>& rows,
                              const Matrix<Lane, Height, Width>& a) {
  const int width = a.dim().width;
  FUSEGRAD_FOR(i, 0, a.dim().height)
    Transfer<Width>::store(base + i * width, rows, a.size(), width, a.row(i));
}

template <class Lane>
FUSEGRAD_KERNEL void store(RealOf<Lane>* base, const Rows<Lane>& rows, Lane x) {
  if constexpr (std::is_arithmetic_v<Lane>) {
    scatter(base, rows, x);
  } else {
    Lanes<Lane>::store(base, rows.data(), 1, 1, &x);
  }
}

template <class Lane, class Dim>
FUSEGRAD_PRIMITIVE void store(RealOf<Lane>* base, const Rows<Lane>& rows, const Vector<Lane, Dim>& x) {
  Transfer<Dim>::store(base, rows, x.dim(), x.dim(), &x[0]);
}

/// Stores a symmetric matrix in full, and prefetches as `load_symmetric` does.
template <class Lane, class Dim, class Size = Dim>
FUSEGRAD_PRIMITIVE void store(RealOf<Lane>* base, const Rows<Lane>& rows, const Symmetric<Lane, Dim>& a,
                              const Prefetch<Lane>* to_prefetch = nullptr) {
  const int dim = Size(a.dim());
  Lane strip[kStrip<Dim> * Size::kCapacity];
  FUSEGRAD_UNROLL for (int top = 0; top < dim; top += kStrip<Dim>) {
    FUSEGRAD_FOR(row, 0, kStrip<Dim>) {
      const int i = top + row;
      FUSEGRAD_FOR(j, 0, i) strip[row * dim + j] = a(i, j);
      FUSEGRAD_FOR(j, i, dim) strip[row * dim + j] = a(j, i);
    }
    prefetch_strip<Lane>(base, rows, dim * dim, top, kStrip<Dim> * dim, dim, to_prefetch);
    Transfer<Dim>::store(base + top * dim, rows, dim * dim, kStrip<Dim> * dim, strip);
  }
}

template <class Lane>
FUSEGRAD_KERNEL void store_ok(Status* base, const Rows<Lane>& rows) {
  FUSEGRAD_ONCE(crew)
    FUSEGRAD_EACH(lane, kWidth<Lane>) base[rows[lane]] = Status::ok;
}

template <class Lane>
FUSEGRAD_PRIMITIVE void store_status(Status* base, const Rows<Lane>& rows, Lane status) {
  if (!any(!is_ok(status))) return store_ok<Lane>(base, rows);
  FUSEGRAD_ONCE(crew)
    for (int lane = 0; lane < kWidth<Lane>; ++lane) base[rows[lane]] = status_of(status, lane);
}

/// Fills one row with NaN, so that what was computed from bad input cannot pass for a result. A null array is
/// one that nobody wants.
template <class Real>
FUSEGRAD_RARE void blank(Real* base, std::size_t row, std::size_t size) {
  if (base == nullptr) return;
  FUSEGRAD_ONCE(crew) FUSEGRAD_RARELY for (std::size_t k = 0; k < size; ++k) {
      base[row * size + k] = std::numeric_limits<Real>::quiet_NaN();
    }
}

/// Fills with NaN each of these rows whose stored status is a fault.
template <class Real, std::size_t Width>
FUSEGRAD_RARE void blank_where_faulty(const Status* status, const std::array<Index, Width>& rows, Real* base,
                                      std::size_t size) {
  for (const Index row : rows) {
    if (status[row] != Status::ok) blank(base, row, size);
  }
}

}  // namespace fusegrad::kernels
