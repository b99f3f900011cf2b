/// Products of matrices of any shape.
#pragma once

#include "kernels/linalg/array.hpp"

namespace fusegrad::kernels {

template <class Matrix>
struct Transposed {
  const Matrix& matrix;
  [[nodiscard]] FUSEGRAD_KERNEL auto dim() const { return matrix.dim(); }
};

template <class Matrix>
FUSEGRAD_KERNEL Transposed<Matrix> transposed(const Matrix& matrix) {
  return {matrix};
}

// Row i and column j, whether it is stored or not.

template <class Lane, class Dim>
FUSEGRAD_KERNEL Lane entry(const Square<Lane, Dim>& a, int i, int j) {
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

template <class Matrix>
FUSEGRAD_KERNEL auto entry(const Transposed<Matrix>& a, int i, int j) {
  return entry(a.matrix, j, i);
}

// Where row i can have entries other than 0.

template <class Matrix>
FUSEGRAD_KERNEL int first_column(const Matrix& /*a*/, int /*i*/) {
  return 0;
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL int first_column(const Transposed<Lower<Lane, Dim>>& /*a*/, int i) {
  return i;
}

template <class Matrix>
FUSEGRAD_KERNEL int end_column(const Matrix& a, int /*i*/) {
  return a.dim();
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL int end_column(const Lower<Lane, Dim>& /*a*/, int i) {
  return i + 1;
}

/// A B. If it is known to be symmetric, asking for that shape computes only one triangle.
template <class Shape = SquareShape, class A, class B>
FUSEGRAD_SHARED auto product(const A& a, const B& b) {
  using Lane = decltype(entry(a, 0, 0));
  Array<Lane, decltype(a.dim()), Shape> result(a.dim());
  constexpr int kColumns = kSumsAtOnce<decltype(a.dim())>;
  FUSEGRAD_FOR(i, 0, a.dim()) {
    const int last = std::is_same_v<Shape, SquareShape> ? a.dim() - 1 : i;
    FUSEGRAD_UNROLL for (int left = 0; left <= last; left += kColumns) {
      Lane sums[kColumns];  // Past the end, they repeat the last.
      FUSEGRAD_EACH(c, kColumns) sums[c] = Lane{};
      FUSEGRAD_FOR(k, first_column(a, i), end_column(a, i)) {
        FUSEGRAD_EACH(c, kColumns) sums[c] += entry(a, i, k) * entry(b, k, min(left + c, last));
      }
      FUSEGRAD_EACH(c, kColumns) result(i, min(left + c, last)) = sums[c];
    }
  }
  return result;
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL Vector<Lane, Dim> operator*(const Square<Lane, Dim>& a, const Vector<Lane, Dim>& x) {
  Vector<Lane, Dim> y(x.dim(), Lane{});
  FUSEGRAD_FOR(i, 0, x.dim()) {
    FUSEGRAD_FOR(j, 0, x.dim()) y[i] += a(i, j) * x[j];
  }
  return y;
}

/// A X Aᵀ.
template <class A, class Lane, class Dim>
FUSEGRAD_KERNEL Symmetric<Lane, Dim> sandwich(const A& a, const Symmetric<Lane, Dim>& x) {
  return product<SymmetricShape>(product(a, x), transposed(a));
}

/// A + Aᵀ.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Symmetric<Lane, Dim> plus_transposed(const Square<Lane, Dim>& a) {
  Symmetric<Lane, Dim> sum(a.dim());
  FUSEGRAD_FOR(i, 0, a.dim()) {
    FUSEGRAD_FOR(j, 0, i + 1) sum(i, j) = a(i, j) + a(j, i);
  }
  return sum;
}

/// trace(AᵀB).
template <class Lane, class Dim>
FUSEGRAD_KERNEL Lane dot(const Square<Lane, Dim>& a, const Square<Lane, Dim>& b) {
  Lane sum{};
  FUSEGRAD_FOR(k, 0, a.size()) sum += a[k] * b[k];
  return sum;
}

}  // namespace fusegrad::kernels
