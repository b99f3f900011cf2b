/// Vectors of two halves, and symmetric matrices of 2 × 2 blocks, at a fixed size.
#pragma once

#include "kernels/linalg/array.hpp"

namespace fusegrad::kernels {

template <class Dim>
using Twice = Fixed<2 * Dim::kCapacity>;

template <class Lane, class Dim>
FUSEGRAD_KERNEL Vector<Lane, Twice<Dim>> join_blocks(const Vector<Lane, Dim>& top,
                                                     const Vector<Lane, Dim>& bottom) {
  const int n = top.dim();
  Vector<Lane, Twice<Dim>> whole(Twice<Dim>(2 * n));
  FUSEGRAD_FOR(i, 0, n) {
    whole[i] = top[i];
    whole[n + i] = bottom[i];
  }
  return whole;
}

/// [A B; Bᵀ C].
template <class Lane, class Dim>
FUSEGRAD_KERNEL Symmetric<Lane, Twice<Dim>> join_blocks(const Symmetric<Lane, Dim>& a,
                                                        const Square<Lane, Dim>& b,
                                                        const Symmetric<Lane, Dim>& c) {
  const int n = a.dim();
  Symmetric<Lane, Twice<Dim>> whole(Twice<Dim>(2 * n));
  FUSEGRAD_FOR(i, 0, n) {
    FUSEGRAD_FOR(j, 0, n) whole(n + i, j) = b(j, i);
    FUSEGRAD_FOR(j, 0, i + 1) {
      whole(i, j) = a(i, j);
      whole(n + i, n + j) = c(i, j);
    }
  }
  return whole;
}

/// [A B].
template <class Lane, class Dim>
FUSEGRAD_KERNEL Matrix<Lane, Dim, Twice<Dim>> side_by_side(const Square<Lane, Dim>& a,
                                                           const Square<Lane, Dim>& b) {
  const Dim n = a.dim().height;
  Matrix<Lane, Dim, Twice<Dim>> both(Extents(n, Twice<Dim>(2 * n)));
  FUSEGRAD_FOR(i, 0, n) {
    FUSEGRAD_FOR(j, 0, n) {
      both(i, j) = a(i, j);
      both(i, n + j) = b(i, j);
    }
  }
  return both;
}

/// The B of [A B].
template <class Lane, class Dim>
FUSEGRAD_KERNEL Square<Lane, Dim> right_block(const Matrix<Lane, Dim, Twice<Dim>>& both) {
  const Dim n = both.dim().height;
  Square<Lane, Dim> b(n);
  FUSEGRAD_FOR(i, 0, n) {
    FUSEGRAD_FOR(j, 0, n) b(i, j) = both(i, n + j);
  }
  return b;
}

// These add each part of the whole to its block.

template <class Lane, class Dim>
FUSEGRAD_KERNEL void add_blocks(const Vector<Lane, Twice<Dim>>& whole, Vector<Lane, Dim>& top,
                                Vector<Lane, Dim>& bottom) {
  FUSEGRAD_FOR(i, 0, top.dim()) {
    top[i] += whole[i];
    bottom[i] += whole[top.dim() + i];
  }
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL void add_blocks(const Symmetric<Lane, Twice<Dim>>& whole, Symmetric<Lane, Dim>& a,
                                Square<Lane, Dim>& b, Symmetric<Lane, Dim>& c) {
  const int n = a.dim();
  FUSEGRAD_FOR(i, 0, n) {
    FUSEGRAD_FOR(j, 0, n) b(j, i) += whole(n + i, j);
    FUSEGRAD_FOR(j, 0, i + 1) {
      a(i, j) += whole(i, j);
      c(i, j) += whole(n + i, n + j);
    }
  }
}

}  // namespace fusegrad::kernels
