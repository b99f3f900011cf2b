/// The cubic loops behind `Cholesky`. The variant for large d overloads each of them.
#pragma once

#include "kernels/linalg/array.hpp"

namespace fusegrad::kernels {

/// A = L D Lᵀ, with D in `pivot`.
template <class Lane, class Dim>
FUSEGRAD_KERNEL void decompose(const Symmetric<Lane, Dim>& a, UnitLower<Lane, Dim>& lower,
                               Vector<Lane, Dim>& pivot, Vector<Lane, Dim>& inverse_pivot) {
  const Dim dim = a.dim();
  Symmetric<Lane, Dim> scaled(dim);  // L D
  FUSEGRAD_FOR(j, 0, dim) {
    FUSEGRAD_FOR(i, j, dim) {
      Lane sum = a(i, j);
      FUSEGRAD_FOR(k, 0, j) sum -= lower(i, k) * scaled(j, k);
      scaled(i, j) = sum;
    }
    pivot[j] = scaled(j, j);
    inverse_pivot[j] = 1 / pivot[j];
    FUSEGRAD_FOR(i, j + 1, dim) lower(i, j) = scaled(i, j) * inverse_pivot[j];
  }
}

/// Overwrites B with L⁻¹B.
template <class Lane, class Dim>
FUSEGRAD_KERNEL void divide(const UnitLower<Lane, Dim>& lower, UnitLower<Lane, Dim>& b) {
  FUSEGRAD_FOR(i, 1, b.dim()) {
    FUSEGRAD_FOR(j, 0, i) {
      Lane sum = b(i, j) - lower(i, j);
      FUSEGRAD_FOR(k, j + 1, i) sum -= lower(i, k) * b(k, j);
      b(i, j) = sum;
    }
  }
}

/// Nᵀ diag(scale) N.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Symmetric<Lane, Dim> gram(const UnitLower<Lane, Dim>& n, const Vector<Lane, Dim>& scale) {
  const Dim dim = n.dim();
  Symmetric<Lane, Dim> result(dim);
  Vector<Lane, Dim> column(dim);  // Column i of diag(scale) N
  FUSEGRAD_FOR(i, 0, dim) {
    FUSEGRAD_FOR(k, i + 1, dim) column[k] = scale[k] * n(k, i);
    FUSEGRAD_FOR(j, 0, i + 1) {
      Lane sum = j < i ? scale[i] * n(i, j) : scale[i];
      FUSEGRAD_FOR(k, i + 1, dim) sum += column[k] * n(k, j);
      result(i, j) = sum;
    }
  }
  return result;
}

}  // namespace fusegrad::kernels
