/// Vectors and matrices of lanes, as values, with their entrywise operations.
#pragma once

#include <type_traits>

#include "kernels/linalg/fault.hpp"
#include "kernels/linalg/lane.hpp"

namespace fusegrad::kernels {

/// A dimension known when compiling.
template <int D>
struct Fixed {
  static constexpr bool kFixed = true;
  static constexpr int kCapacity = D;
  constexpr explicit Fixed(int /*dim*/) {}
  constexpr operator int() const { return D; }
};

/// A dimension known only when running, up to `Capacity`.
template <int Capacity>
struct UpTo {
  static constexpr bool kFixed = false;
  static constexpr int kCapacity = Capacity;
  constexpr explicit UpTo(int dim) : value(dim) {}
  constexpr operator int() const { return value; }
  int value;
};

/// At a run-time d a cubic loop takes a few sums at once: they share a load, and none waits for the last
/// addition to its own. A fixed d is unrolled, and needs no such help.
template <class Dim>
inline constexpr int kSumsAtOnce = Dim::kFixed ? 1 : 4;

struct VectorShape {
  static constexpr int size(int dim) { return dim; }
};

/// The lower triangle of a symmetric matrix, row by row.
struct SymmetricShape {
  static constexpr int size(int dim) { return dim * (dim + 1) / 2; }
  static constexpr int at(int i, int j, int /*dim*/) { return size(i) + j; }
};

/// A lower triangular matrix, stored in the same way.
struct LowerShape : SymmetricShape {};

struct SquareShape {
  static constexpr int size(int dim) { return dim * dim; }
  static constexpr int at(int i, int j, int dim) { return i * dim + j; }
};

/// What lies below the diagonal of a triangular matrix whose diagonal is all 1, row by row.
struct UnitLowerShape {
  static constexpr int size(int dim) { return dim * (dim - 1) / 2; }
  static constexpr int at(int i, int j, int /*dim*/) { return size(i) + j; }
};

/// Room for the largest dimension. The variant for large d has another.
template <class Lane, class Dim, int Capacity>
struct Storage {
  FUSEGRAD_KERNEL explicit Storage(int /*size*/) {}
  Lane values[Capacity];
};

/// Starts unset, and copies only the part in use.
template <class Lane, class Dim, class Shape>
class Array {
 public:
  FUSEGRAD_KERNEL explicit Array(Dim dim) : dim_(dim), entries_(size()) {}

  FUSEGRAD_KERNEL Array(Dim dim, Lane fill) : dim_(dim), entries_(size()) {
    FUSEGRAD_FOR(k, 0, size()) entries_.values[k] = fill;
  }

  FUSEGRAD_KERNEL Array(const Array& other) : dim_(other.dim_), entries_(size()) {
    FUSEGRAD_FOR(k, 0, size()) entries_.values[k] = other[k];
  }

  Array& operator=(const Array&) = delete;
  ~Array() = default;

  [[nodiscard]] FUSEGRAD_KERNEL Dim dim() const { return dim_; }
  [[nodiscard]] FUSEGRAD_KERNEL int size() const { return Shape::size(dim_); }

  FUSEGRAD_KERNEL Lane& operator[](int k) { return entries_.values[k]; }
  FUSEGRAD_KERNEL const Lane& operator[](int k) const { return entries_.values[k]; }

  /// Row i and column j, in the triangle that is stored.
  FUSEGRAD_KERNEL Lane& operator()(int i, int j) { return entries_.values[Shape::at(i, j, dim_)]; }
  FUSEGRAD_KERNEL const Lane& operator()(int i, int j) const {
    return entries_.values[Shape::at(i, j, dim_)];
  }

  FUSEGRAD_KERNEL Lane* row(int i) { return &entries_.values[0] + Shape::at(i, 0, dim_); }
  [[nodiscard]] FUSEGRAD_KERNEL const Lane* row(int i) const {
    return &entries_.values[0] + Shape::at(i, 0, dim_);
  }

  FUSEGRAD_KERNEL void operator+=(const Array& other) {
    FUSEGRAD_FOR(k, 0, size()) entries_.values[k] += other[k];
  }

 private:
  Dim dim_;
  Storage<Lane, Dim, Shape::size(Dim::kCapacity)> entries_;
};

template <class Lane, class Dim>
using Vector = Array<Lane, Dim, VectorShape>;

template <class Lane, class Dim>
using Symmetric = Array<Lane, Dim, SymmetricShape>;

template <class Lane, class Dim>
using Lower = Array<Lane, Dim, LowerShape>;

template <class Lane, class Dim>
using Square = Array<Lane, Dim, SquareShape>;

template <class Lane, class Dim>
using UnitLower = Array<Lane, Dim, UnitLowerShape>;

template <class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL auto operator+(const Array<Lane, Dim, Shape>& a, const Array<Lane, Dim, Shape>& b) {
  Array<Lane, Dim, Shape> sum(a.dim());
  FUSEGRAD_FOR(k, 0, a.size()) sum[k] = a[k] + b[k];
  return sum;
}

template <class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL auto operator-(const Array<Lane, Dim, Shape>& a, const Array<Lane, Dim, Shape>& b) {
  Array<Lane, Dim, Shape> difference(a.dim());
  FUSEGRAD_FOR(k, 0, a.size()) difference[k] = a[k] - b[k];
  return difference;
}

/// Scales by a lane or a literal.
template <class Factor, class Lane, class Dim, class Shape>
  requires std::is_same_v<Factor, float> || std::is_same_v<Factor, Lane>
FUSEGRAD_KERNEL auto operator*(Factor factor, const Array<Lane, Dim, Shape>& a) {
  Array<Lane, Dim, Shape> scaled(a.dim());
  FUSEGRAD_FOR(k, 0, a.size()) scaled[k] = factor * a[k];
  return scaled;
}

template <class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL auto operator/(const Array<Lane, Dim, Shape>& a, Lane divisor) {
  Array<Lane, Dim, Shape> quotient(a.dim());
  FUSEGRAD_FOR(k, 0, a.size()) quotient[k] = a[k] / divisor;
  return quotient;
}

template <class Condition, class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL auto select(Condition condition, const Array<Lane, Dim, Shape>& yes,
                            const Array<Lane, Dim, Shape>& no) {
  Array<Lane, Dim, Shape> chosen(yes.dim());
  FUSEGRAD_FOR(k, 0, yes.size()) chosen[k] = select(condition, yes[k], no[k]);
  return chosen;
}

/// Sets every entry to `value` in the lanes where `condition` holds.
template <class Condition, class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL void fill_where(Condition condition, Array<Lane, Dim, Shape>& a, Lane value) {
  FUSEGRAD_FOR(k, 0, a.size()) a[k] = select(condition, value, a[k]);
}

template <class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL Lane nan_unless_finite(const Array<Lane, Dim, Shape>& a) {
  Lane even{};  // Two sums, so that each addition need not wait for the last.
  Lane odd{};
  FUSEGRAD_FOR(k, 0, a.size() / 2) {
    even = even + nan_unless_finite(a[2 * k]);
    odd = odd + nan_unless_finite(a[2 * k + 1]);
  }
  return even + odd + nan_unless_finite(a[a.size() - 1]);
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL Vector<Lane, Dim> narrow(const Vector<Wide<Lane>, Dim>& wide) {
  Vector<Lane, Dim> result(wide.dim());
  FUSEGRAD_FOR(i, 0, wide.dim()) result[i] = narrow<Lane>(wide[i]);
  return result;
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL Vector<Wide<Lane>, Dim> widen(const Vector<Lane, Dim>& x) {
  Vector<Wide<Lane>, Dim> result(x.dim());
  FUSEGRAD_FOR(i, 0, x.dim()) result[i] = widen(x[i]);
  return result;
}

}  // namespace fusegrad::kernels
