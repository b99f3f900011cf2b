/// Products of matrices of any shape.
#pragma once

#include <type_traits>

#include "kernels/linalg/array.hpp"

namespace fusegrad::kernels {

template <class Stored>
struct Transposed {
  const Stored& matrix;
};

template <class Stored>
FUSEGRAD_KERNEL Transposed<Stored> transposed(const Stored& matrix) {
  return {matrix};
}

template <class Stored>
FUSEGRAD_KERNEL const Stored& transposed(const Transposed<Stored>& a) {
  return a.matrix;
}

// How many rows a matrix has, and how many columns.

template <class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL auto height(const Array<Lane, Dim, Shape>& a) {
  if constexpr (std::is_same_v<Shape, FullShape>) {
    return a.dim().height;
  } else {
    return a.dim();
  }
}

template <class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL auto width(const Array<Lane, Dim, Shape>& a) {
  if constexpr (std::is_same_v<Shape, FullShape>) {
    return a.dim().width;
  } else {
    return a.dim();
  }
}

template <class Stored>
FUSEGRAD_KERNEL auto height(const Transposed<Stored>& a) {
  return width(a.matrix);
}

template <class Stored>
FUSEGRAD_KERNEL auto width(const Transposed<Stored>& a) {
  return height(a.matrix);
}

// Row i and column j, whether it is stored or not.

template <class Lane, class Height, class Width>
FUSEGRAD_KERNEL Lane entry(const Matrix<Lane, Height, Width>& a, int i, int j) {
  return a(i, j);
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL Lane entry(const Symmetric<Lane, Dim>& a, int i, int j) {
  return a(max(i, j), min(i, j));
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL Lane entry(const Lower<Lane, Dim>& a, int i, int j) {
  return j <= i ? a(i, j) : Lane{};
}

template <class Stored>
FUSEGRAD_KERNEL auto entry(const Transposed<Stored>& a, int i, int j) {
  return entry(a.matrix, j, i);
}

// Where row i can have entries other than 0.

template <class A>
FUSEGRAD_KERNEL int first_column(const A& /*a*/, int /*i*/) {
  return 0;
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL int first_column(const Transposed<Lower<Lane, Dim>>& /*a*/, int i) {
  return i;
}

template <class A>
FUSEGRAD_KERNEL int end_column(const A& a, int /*i*/) {
  return width(a);
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL int end_column(const Lower<Lane, Dim>& /*a*/, int i) {
  return i + 1;
}

/// An unset array of that shape, with the rows of A and the columns of B.
template <class Shape, class A, class B>
FUSEGRAD_KERNEL auto array_for_product(const A& a, const B& b) {
  using Lane = decltype(entry(a, 0, 0));
  using Height = decltype(height(a));
  if constexpr (std::is_same_v<Shape, FullShape>) {
    using Both = Extents<Height, decltype(width(b))>;
    return Array<Lane, Both, Shape>(Both(height(a), width(b)));
  } else {
    return Array<Lane, Height, Shape>(height(a));
  }
}

/// With every entry stored.
template <class A>
FUSEGRAD_PRIMITIVE auto full(const A& a) {
  auto result = array_for_product<FullShape>(a, a);
  FUSEGRAD_SPREAD(i, 0, height(a)) {
    FUSEGRAD_FOR(j, 0, width(a)) result(i, j) = entry(a, i, j);
  }
  return result;
}

/// A B. If it is known to be symmetric, asking for that shape computes only one triangle.
template <class Shape = FullShape, class A, class B>
FUSEGRAD_PRIMITIVE auto product(const A& a, const B& b) {
  using Lane = decltype(entry(a, 0, 0));
  auto result = array_for_product<Shape>(a, b);
  constexpr int kColumns = kSumsAtOnce<decltype(width(b))>;
  FUSEGRAD_SPREAD(i, 0, height(a)) {
    const int last = std::is_same_v<Shape, FullShape> ? width(b) - 1 : i;
    FUSEGRAD_UNROLL for (int left = 0; left <= last; left += kColumns) {
      Lane sums[kColumns];  // Past the end, they repeat the last.
      const int first = first_column(a, i);
      FUSEGRAD_EACH(c, kColumns) sums[c] = entry(a, i, first) * entry(b, first, min(left + c, last));
      FUSEGRAD_FOR(k, first + 1, end_column(a, i)) {
        FUSEGRAD_EACH(c, kColumns) sums[c] += entry(a, i, k) * entry(b, k, min(left + c, last));
      }
      FUSEGRAD_EACH(c, kColumns) result(i, min(left + c, last)) = sums[c];
    }
  }
  return result;
}

/// A x, in the precision of x, which may be wider than that of A.
template <class A, class Element, class Dim>
FUSEGRAD_KERNEL auto times(const A& a, const Vector<Element, Dim>& x) {
  const auto at = [&](int i, int j) {
    if constexpr (std::is_same_v<decltype(entry(a, 0, 0)), Element>) {
      return entry(a, i, j);
    } else {
      return widen(entry(a, i, j));
    }
  };
  Vector<Element, decltype(height(a))> y(height(a));
  FUSEGRAD_SPREAD(i, 0, height(a)) {
    Element sum = at(i, 0) * x[0];
    FUSEGRAD_FOR(j, 1, x.dim()) sum = sum + at(i, j) * x[j];
    y[i] = sum;
  }
  return y;
}

template <class Lane, class Height, class Width, class Element>
FUSEGRAD_PRIMITIVE Vector<Element, Height> operator*(const Matrix<Lane, Height, Width>& a,
                                                     const Vector<Element, Width>& x) {
  return times(a, x);
}

template <class Stored, class Element, class Dim>
FUSEGRAD_PRIMITIVE auto operator*(const Transposed<Stored>& a, const Vector<Element, Dim>& x) {
  return times(a, x);
}

/// x yᵀ.
template <class Lane, class Height, class Width>
FUSEGRAD_KERNEL Matrix<Lane, Height, Width> full_outer(const Vector<Lane, Height>& x,
                                                       const Vector<Lane, Width>& y) {
  Matrix<Lane, Height, Width> result(Extents<Height, Width>(x.dim(), y.dim()));
  FUSEGRAD_SPREAD(i, 0, x.dim()) {
    FUSEGRAD_FOR(j, 0, y.dim()) result(i, j) = x[i] * y[j];
  }
  return result;
}

/// Adds x yᵀ to A.
template <class Lane, class Height, class Width>
FUSEGRAD_PRIMITIVE void add_outer(Matrix<Lane, Height, Width>& a, const Vector<Lane, Height>& x,
                                  const Vector<Lane, Width>& y) {
  FUSEGRAD_SPREAD(i, 0, x.dim()) {
    FUSEGRAD_FOR(j, 0, y.dim()) a(i, j) += x[i] * y[j];
  }
}

/// Overwrites A with I − A.
template <class Lane, class Dim>
FUSEGRAD_KERNEL void subtract_from_identity(Square<Lane, Dim>& a) {
  a *= constant<Lane>(-1);
  FUSEGRAD_SPREAD(i, 0, height(a)) a(i, i) += 1;
}

/// A X Aᵀ.
template <class A, class Lane, class Dim>
FUSEGRAD_PRIMITIVE auto sandwich(const A& a, const Symmetric<Lane, Dim>& x) {
  return product<SymmetricShape>(product(a, x), transposed(a));
}

/// A loss's gradient at A, given that at A X Aᵀ.
template <class Lane, class Height, class Width>
FUSEGRAD_PRIMITIVE Matrix<Lane, Height, Width> grad_of_sandwich(const Symmetric<Lane, Height>& grad_result,
                                                                const Matrix<Lane, Height, Width>& a,
                                                                const Symmetric<Lane, Width>& x) {
  return product(2.0F * grad_result, product(a, x));
}

/// A + Aᵀ.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Symmetric<Lane, Dim> plus_transposed(const Square<Lane, Dim>& a) {
  Symmetric<Lane, Dim> sum(height(a));
  FUSEGRAD_SPREAD(i, 0, height(a)) {
    FUSEGRAD_FOR(j, 0, i + 1) sum(i, j) = a(i, j) + a(j, i);
  }
  return sum;
}

/// trace(AᵀB).
template <class Lane, class Height, class Width>
FUSEGRAD_KERNEL Lane dot(const Matrix<Lane, Height, Width>& a, const Matrix<Lane, Height, Width>& b) {
  Lane sum{};
  FUSEGRAD_SPREAD(k, 0, a.size()) sum += a[k] * b[k];
  return sum_among<Among::crew>(sum);
}

}  // namespace fusegrad::kernels
