/// The primitives of linalg/ for a team of threads that holds one estimate: an entry of each vector, and a
/// row of each matrix, in each thread's registers. Operations and patterns compile against it unchanged.
///
/// - A scalar has the same bits in every thread of a team, so they all take the same branches.
/// - A team waits only for its own threads, so the teams of a warp may go different ways.
/// - Entries past d hold anything. Each sum leaves them out.
/// - Threads pass matrices by way of boards in shared memory, which keep nothing from one operation to the
/// next.
#pragma once

#include <type_traits>

#include "kernels/cuda/warp.cuh"
#include "kernels/linalg/matrix_products.hpp"

/// A loop up to a run-time `end`, whose `i` is known when compiling and can name a register.
#define FUSEGRAD_BELOW(i, end, capacity) \
  FUSEGRAD_FOR(i, 0, capacity)           \
    if (i < (end))  // NOLINT(bugprone-macro-parentheses)

namespace fusegrad::kernels {

/// A dimension up to `Size`, which is also the number of threads.
template <int Size>
struct Team : UpTo<Size> {
  using UpTo<Size>::UpTo;

  static constexpr bool kHasOwnLoads = true;

  /// Rows start on 16 bytes, so that one load takes several entries, and in different banks.
  template <class Real>
  static constexpr int kPitch = Size + 16 / sizeof(Real);
  static constexpr int kBoardDoubles = Size * kPitch<double>;
  static constexpr int kSharedDoubles = 2 * kBoardDoubles + 2;

  static FUSEGRAD_KERNEL int me() { return threadIdx.x % Size; }
  static FUSEGRAD_KERNEL void sync() { __syncwarp(threads()); }

  /// Column `Size` is spare.
  template <class Real, int Board = 0>
  static FUSEGRAD_KERNEL Real& at(int i, int j) {
    double* start = fusegrad_shared_memory + threadIdx.y * kSharedDoubles + Board * kBoardDoubles;
    return static_cast<Real*>(__builtin_assume_aligned(start, 16))[i * kPitch<Real> + j];
  }

  template <class Real>
  static FUSEGRAD_KERNEL Real from(int thread, Real x) {
    return __shfl_sync(threads(), x, thread, Size);
  }

  /// Over the first d threads. A butterfly gives every thread the same bits.
  template <class Real>
  [[nodiscard]] FUSEGRAD_KERNEL Real sum(Real x) const {
    x = is_in() ? x : Real{};
    FUSEGRAD_UNROLL for (int gap = Size / 2; gap > 0; gap /= 2) x += __shfl_xor_sync(threads(), x, gap, Size);
    return x;
  }

  /// A bit for each of the first d threads in which it holds.
  [[nodiscard]] FUSEGRAD_KERNEL unsigned where(bool condition) const {
    return (__ballot_sync(threads(), condition && is_in()) & threads()) >> first();
  }

  [[nodiscard]] FUSEGRAD_KERNEL bool all(bool condition) const { return where(!condition) == 0; }
  [[nodiscard]] FUSEGRAD_KERNEL bool is_in() const { return me() < this->value; }

 private:
  static FUSEGRAD_KERNEL int first() { return Size == kWarpSize ? 0 : threadIdx.y * Size % kWarpSize; }
  static FUSEGRAD_KERNEL unsigned threads() { return ~0U >> (kWarpSize - Size) << first(); }
};

/// The size of the team that holds something, or 0.
template <class Anything>
inline constexpr int kTeamSize = 0;
template <int Size>
inline constexpr int kTeamSize<Team<Size>> = Size;
template <class Height, class Width>
inline constexpr int kTeamSize<Extents<Height, Width>> = kTeamSize<Height>;
template <class Lane, class Dim, class Shape>
inline constexpr int kTeamSize<Array<Lane, Dim, Shape>> = kTeamSize<Dim>;
template <class Stored>
inline constexpr int kTeamSize<Transposed<Stored>> = kTeamSize<Stored>;

template <class Anything>
concept InTeam = (kTeamSize<Anything> > 0);

/// This thread's share: one entry of a vector, or one whole row of a matrix of any shape.
template <class Lane, class Dim, class Shape>
  requires InTeam<Dim>
class Array<Lane, Dim, Shape> {
 public:
  static constexpr int kSize = std::is_same_v<Shape, VectorShape> ? 1 : kTeamSize<Dim>;

  FUSEGRAD_KERNEL Array(Dim dim, Lane fill) : dim_(dim) {
    FUSEGRAD_FOR(k, 0, kSize) values_[k] = fill;
  }
  FUSEGRAD_KERNEL explicit Array(Dim dim) : Array(dim, Lane{}) {}

  [[nodiscard]] FUSEGRAD_KERNEL Dim dim() const { return dim_; }
  static constexpr int size() { return kSize; }

  FUSEGRAD_KERNEL Lane& operator[](int k) { return values_[k]; }
  FUSEGRAD_KERNEL const Lane& operator[](int k) const { return values_[k]; }

  FUSEGRAD_KERNEL void operator+=(const Array& other) {
    FUSEGRAD_FOR(k, 0, kSize) values_[k] += other[k];
  }
  FUSEGRAD_KERNEL void operator*=(Lane factor) {
    FUSEGRAD_FOR(k, 0, kSize) values_[k] *= factor;
  }

 private:
  Dim dim_;
  Lane values_[kSize];
};

template <class Lane, int Size>
using TeamMatrix = Matrix<Lane, Team<Size>, Team<Size>>;

// These write a matrix on a board. The caller waits for the team before and after.

template <int Board, class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL void write_on(const Array<Lane, Dim, Shape>& a) {
  using T = Team<kTeamSize<Dim>>;
  FUSEGRAD_FOR(k, 0, a.size()) T::template at<Lane, Board>(T::me(), k) = a[k];
}

template <int Board, class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL void write_on(const Transposed<Array<Lane, Dim, Shape>>& a) {
  using T = Team<kTeamSize<Dim>>;
  FUSEGRAD_FOR(k, 0, a.matrix.size()) T::template at<Lane, Board>(k, T::me()) = a.matrix[k];
}

/// Puts it on board 0, for every thread to read.
template <InTeam A>
FUSEGRAD_KERNEL void show(const A& a) {
  Team<kTeamSize<A>>::sync();
  write_on<0>(a);
  Team<kTeamSize<A>>::sync();
}

/// Each thread's row.
template <class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL const Array<Lane, Dim, Shape>& held(const Array<Lane, Dim, Shape>& a) {
  return a;  // NOLINT(bugprone-return-const-ref-from-parameter): callers pass named arrays.
}

template <class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL TeamMatrix<Lane, kTeamSize<Dim>> held(const Transposed<Array<Lane, Dim, Shape>>& a) {
  using T = Team<kTeamSize<Dim>>;
  TeamMatrix<Lane, kTeamSize<Dim>> result(Extents<T, T>(height(a), width(a)));
  show(a);
  FUSEGRAD_FOR(k, 0, result.size()) result[k] = T::template at<Lane>(T::me(), k);
  return result;
}

/// Copies the lower triangle over the upper, which makes it symmetric to the bit.
template <class Lane, int Size>
FUSEGRAD_KERNEL Symmetric<Lane, Team<Size>> mirrored(Symmetric<Lane, Team<Size>> a) {
  const auto other = held(transposed(a));
  FUSEGRAD_FOR(j, 0, Size) a[j] = select(j > Team<Size>::me(), other[j], a[j]);
  return a;
}

template <class Lane, int Size>
FUSEGRAD_KERNEL Lane nan_unless_finite(const Vector<Lane, Team<Size>>& x) {
  return x.dim().all(nan_unless_finite(x[0]) == 0) ? Lane{} : std::numeric_limits<Lane>::quiet_NaN();
}

template <class Lane, class Dim, class Shape>
  requires InTeam<Dim>
FUSEGRAD_KERNEL Lane nan_unless_finite(const Array<Lane, Dim, Shape>& a) {
  Vector<Lane, decltype(height(a))> rows(height(a));
  FUSEGRAD_BELOW(j, width(a), a.size()) rows[0] += nan_unless_finite(a[j]);
  return nan_unless_finite(rows);
}

template <class Lane, class Dim>
  requires InTeam<Dim>
FUSEGRAD_KERNEL Lane count_axes(const Vector<Mask<Lane>, Dim>& axes) {
  return axes.dim().sum(axes[0] ? Lane{1} : Lane{});
}

template <int Size>
FUSEGRAD_KERNEL bool on_some_axis(const Vector<bool, Team<Size>>& axes) {
  return axes.dim().where(axes[0]) != 0;
}

template <int Size>
FUSEGRAD_KERNEL bool on_every_axis(const Vector<bool, Team<Size>>& axes) {
  return axes.dim().all(axes[0]);
}

}  // namespace fusegrad::kernels
