/// Vectors and matrices of lanes, as values, with their entrywise operations.
///
/// Only this folder, and its variants for a kind of lane, loop over entries. Operations and patterns take
/// each array whole, so they do not care who holds its parts.
#pragma once

#include <type_traits>

#include "kernels/linalg/fault.hpp"
#include "kernels/linalg/lane.hpp"

namespace fusegrad::kernels {

/// A dimension known when compiling.
template <int D>
struct Fixed {
  static constexpr bool kFixed = true;
  static constexpr bool kOnHeap = false;
  static constexpr int kCapacity = D;
  constexpr explicit Fixed(int /*dim*/) {}
  constexpr operator int() const { return D; }
};

/// A dimension known only when running, up to `Capacity`.
template <int Capacity>
struct UpTo {
  static constexpr bool kFixed = false;
  static constexpr bool kOnHeap = false;
  static constexpr int kCapacity = Capacity;
  constexpr explicit UpTo(int dim) : value(dim) {}
  constexpr operator int() const { return value; }
  int value;
};

/// Any dimension but that of a team of CUDA threads (cuda/team/) or a batch (cuda/batch/), which load their
/// arrays in their own ways.
template <class Dim>
concept InOneLane = !requires { Dim::kHasOwnLoads; };

/// The dimension of a crew of CUDA threads (cuda/crew/).
template <class Dim>
concept InCrew = requires { Dim::kIsCrew; };

/// The two dimensions of a rectangular matrix. As a number, it counts the entries.
template <class Height, class Width>
struct Extents {
  static constexpr bool kFixed = Height::kFixed && Width::kFixed;
  static constexpr bool kOnHeap = Height::kOnHeap || Width::kOnHeap;
  static constexpr int kCapacity = Height::kCapacity * Width::kCapacity;
  constexpr Extents(Height rows, Width columns) : height(rows), width(columns) {}
  constexpr Extents(Height both) : height(both), width(both) {}
  constexpr operator int() const { return height * width; }
  Height height;
  Width width;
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

/// Every entry of a matrix, row by row.
struct FullShape {
  static constexpr int size(int entries) { return entries; }
  template <class Height, class Width>
  static constexpr int at(int i, int j, Extents<Height, Width> extents) {
    return i * extents.width + j;
  }
};

/// What lies below the diagonal of a triangular matrix whose diagonal is all 1, row by row.
struct UnitLowerShape {
  static constexpr int size(int dim) { return dim * (dim - 1) / 2; }
  static constexpr int at(int i, int j, int /*dim*/) { return size(i) + j; }
};

/// Space for the largest dimension. The vocabularies for large d and for crews have their own.
template <class Lane, bool OnHeap, int Capacity>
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
    FUSEGRAD_SPREAD(k, 0, size()) entries_.values[k] = fill;
  }

  FUSEGRAD_KERNEL Array(const Array& other) : dim_(other.dim_), entries_(size()) {
    FUSEGRAD_SPREAD(k, 0, size()) entries_.values[k] = other[k];
  }

  /// From one of the same size.
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): copying each entry onto itself is harmless.
  FUSEGRAD_KERNEL Array& operator=(const Array& other) {
    FUSEGRAD_SPREAD(k, 0, size()) entries_.values[k] = other[k];
    return *this;
  }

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
    FUSEGRAD_SPREAD(k, 0, size()) entries_.values[k] += other[k];
  }

  FUSEGRAD_KERNEL void operator*=(Lane factor) {
    FUSEGRAD_SPREAD(k, 0, size()) entries_.values[k] *= factor;
  }

 private:
  [[no_unique_address]] Dim dim_;
  Storage<Lane, Dim::kOnHeap, Shape::size(Dim::kCapacity)> entries_;
};

template <class Lane, class Dim>
using Vector = Array<Lane, Dim, VectorShape>;

template <class Lane, class Dim>
using Symmetric = Array<Lane, Dim, SymmetricShape>;

template <class Lane, class Dim>
using Lower = Array<Lane, Dim, LowerShape>;

template <class Lane, class Height, class Width>
using Matrix = Array<Lane, Extents<Height, Width>, FullShape>;

template <class Lane, class Dim>
using Square = Matrix<Lane, Dim, Dim>;

template <class Lane, class Dim>
using UnitLower = Array<Lane, Dim, UnitLowerShape>;

template <class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL auto operator+(const Array<Lane, Dim, Shape>& a, const Array<Lane, Dim, Shape>& b) {
  Array<Lane, Dim, Shape> sum(a.dim());
  FUSEGRAD_SPREAD(k, 0, a.size()) sum[k] = a[k] + b[k];
  return sum;
}

template <class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL auto operator-(const Array<Lane, Dim, Shape>& a, const Array<Lane, Dim, Shape>& b) {
  Array<Lane, Dim, Shape> difference(a.dim());
  FUSEGRAD_SPREAD(k, 0, a.size()) difference[k] = a[k] - b[k];
  return difference;
}

/// Scales by a lane or a literal.
template <class Factor, class Lane, class Dim, class Shape>
  requires std::is_same_v<Factor, float> || std::is_same_v<Factor, Lane>
FUSEGRAD_KERNEL auto operator*(Factor factor, const Array<Lane, Dim, Shape>& a) {
  Array<Lane, Dim, Shape> scaled(a.dim());
  FUSEGRAD_SPREAD(k, 0, a.size()) scaled[k] = factor * a[k];
  return scaled;
}

template <class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL auto operator/(const Array<Lane, Dim, Shape>& a, Lane divisor) {
  Array<Lane, Dim, Shape> quotient(a.dim());
  FUSEGRAD_SPREAD(k, 0, a.size()) quotient[k] = a[k] / divisor;
  return quotient;
}

template <class Condition, class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL auto select(Condition condition, const Array<Lane, Dim, Shape>& yes,
                            const Array<Lane, Dim, Shape>& no) {
  Array<Lane, Dim, Shape> chosen(yes.dim());
  FUSEGRAD_SPREAD(k, 0, yes.size()) chosen[k] = select(condition, yes[k], no[k]);
  return chosen;
}

/// The lanes in which every entry is the same.
template <class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL Mask<Lane> equal(const Array<Lane, Dim, Shape>& a, const Array<Lane, Dim, Shape>& b) {
  Mask<Lane> same = a[0] == b[0];
  FUSEGRAD_SPREAD(k, 1, a.size()) same = same && a[k] == b[k];
  return all_among<Among::crew>(same);
}

/// Copies the entries to consecutive lanes in memory, in the order in which they are stored.
template <class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL void pack(const Array<Lane, Dim, Shape>& a, Lane* to) {
  FUSEGRAD_SPREAD(k, 0, a.size()) to[k] = a[k];
}

template <class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL void unpack(const Lane* from, Array<Lane, Dim, Shape>& a) {
  FUSEGRAD_SPREAD(k, 0, a.size()) a[k] = from[k];
}

template <class Shape, class Lane, class Dim>
FUSEGRAD_KERNEL Array<Lane, Dim, Shape> unpack(const Lane* from, Dim dim) {
  Array<Lane, Dim, Shape> a(dim);
  unpack(from, a);
  return a;
}

/// Sets every entry to `value` in the lanes where `condition` holds.
template <class Condition, class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL void fill_where(Condition condition, Array<Lane, Dim, Shape>& a, Lane value) {
  FUSEGRAD_SPREAD(k, 0, a.size()) a[k] = select(condition, value, a[k]);
}

template <class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL Lane nan_unless_finite(const Array<Lane, Dim, Shape>& a) {
  if constexpr (Dim::kFixed && Shape::size(Dim::kCapacity) <= 6) {
    Lane sum = nan_unless_finite(a[0]);
    FUSEGRAD_FOR(k, 1, a.size()) sum = sum + nan_unless_finite(a[k]);
    return sum;
  }
  Lane even{};  // Two sums, so that each addition need not wait for the last.
  Lane odd{};
  FUSEGRAD_SPREAD(k, 0, a.size() / 2) {
    even = even + nan_unless_finite(a[2 * k]);
    odd = odd + nan_unless_finite(a[2 * k + 1]);
  }
  return sum_among<Among::crew>(even + odd) + nan_unless_finite(a[a.size() - 1]);
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL Vector<Lane, Dim> narrow(const Vector<Wide<Lane>, Dim>& wide) {
  Vector<Lane, Dim> result(wide.dim());
  FUSEGRAD_SPREAD(i, 0, wide.size()) result[i] = narrow<Lane>(wide[i]);
  return result;
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL Vector<Wide<Lane>, Dim> widen(const Vector<Lane, Dim>& x) {
  Vector<Wide<Lane>, Dim> result(x.dim());
  FUSEGRAD_SPREAD(i, 0, x.size()) result[i] = widen(x[i]);
  return result;
}

}  // namespace fusegrad::kernels
