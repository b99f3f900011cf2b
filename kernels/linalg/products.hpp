#pragma once

#include "kernels/linalg/array.hpp"

namespace fusegrad::kernels {

template <class Lane, class Dim>
FUSEGRAD_KERNEL Lane dot(const Vector<Lane, Dim>& a, const Vector<Lane, Dim>& b) {
  Lane sum = a[0] * b[0];
  FUSEGRAD_FOR(i, 1, a.dim()) sum = sum + a[i] * b[i];
  return sum;
}

/// x xᵀ.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Symmetric<Lane, Dim> outer(const Vector<Lane, Dim>& x) {
  Symmetric<Lane, Dim> product(x.dim());
  FUSEGRAD_SPREAD(i, 0, x.dim()) {
    FUSEGRAD_FOR(j, 0, i + 1) product(i, j) = x[i] * x[j];
  }
  return product;
}

template <class Lane, class Dim, class Size = Dim>
FUSEGRAD_KERNEL Vector<Lane, Dim> operator*(const Symmetric<Lane, Dim>& a, const Vector<Lane, Dim>& x) {
  const int dim = Size(x.dim());
  Vector<Lane, Dim> y(x.dim());
  FUSEGRAD_FOR(i, 0, dim) {
    const Lane xi = x[i];
    Lane sum = a(i, i) * xi;
    FUSEGRAD_FOR(j, 0, i) {
      sum += a(i, j) * x[j];
      y[j] += a(i, j) * xi;
    }
    y[i] = sum;
  }
  return y;
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL Vector<Lane, Dim> diagonal(const Symmetric<Lane, Dim>& a) {
  Vector<Lane, Dim> entries(a.dim());
  FUSEGRAD_SPREAD(i, 0, a.dim()) entries[i] = a(i, i);
  return entries;
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL void set_diagonal(Symmetric<Lane, Dim>& a, const Vector<Lane, Dim>& entries) {
  FUSEGRAD_SPREAD(i, 0, a.dim()) a(i, i) = entries[i];
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL Vector<Lane, Dim> diagonal(const Square<Lane, Dim>& a) {
  Vector<Lane, Dim> entries(a.dim().height);
  FUSEGRAD_SPREAD(i, 0, entries.dim()) entries[i] = a(i, i);
  return entries;
}

template <class Lane, class Extents, class Shape, class Dim>
FUSEGRAD_KERNEL void add_to_diagonal(Array<Lane, Extents, Shape>& a, const Vector<Lane, Dim>& entries) {
  FUSEGRAD_SPREAD(i, 0, entries.dim()) a(i, i) += entries[i];
}

/// Σⱼ xⱼ.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Lane sum_of(const Vector<Lane, Dim>& x) {
  Lane sum = x[0];
  FUSEGRAD_FOR(i, 1, x.dim()) sum += x[i];
  return sum;
}

/// The entrywise product.
template <class Lane, class Dim, class Shape>
FUSEGRAD_KERNEL auto hadamard(const Array<Lane, Dim, Shape>& a, const Array<Lane, Dim, Shape>& b) {
  Array<Lane, Dim, Shape> result(a.dim());
  FUSEGRAD_SPREAD(k, 0, a.size()) result[k] = a[k] * b[k];
  return result;
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL Lane trace(const Symmetric<Lane, Dim>& a) {
  Lane sum{};
  FUSEGRAD_FOR(i, 0, a.dim()) sum += a(i, i);
  return sum;
}

/// trace(A B).
template <class Lane, class Dim>
FUSEGRAD_KERNEL Lane dot(const Symmetric<Lane, Dim>& a, const Symmetric<Lane, Dim>& b) {
  Lane sum{};
  FUSEGRAD_SPREAD(i, 0, a.dim()) {
    Lane row{};
    FUSEGRAD_FOR(j, 0, i) row += a(i, j) * b(i, j);
    sum += 2 * row + a(i, i) * b(i, i);
  }
  return sum_among<Among::crew>(sum);
}

/// (x yᵀ + y xᵀ)/2.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Symmetric<Lane, Dim> outer(const Vector<Lane, Dim>& x, const Vector<Lane, Dim>& y) {
  Symmetric<Lane, Dim> product(x.dim());
  FUSEGRAD_SPREAD(i, 0, x.dim()) {
    FUSEGRAD_FOR(j, 0, i + 1) product(i, j) = 0.5F * (x[i] * y[j] + y[i] * x[j]);
  }
  return product;
}

/// A − x yᵀ − y xᵀ.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Symmetric<Lane, Dim> less_twice_outer(const Symmetric<Lane, Dim>& a,
                                                      const Vector<Lane, Dim>& x,
                                                      const Vector<Lane, Dim>& y) {
  Symmetric<Lane, Dim> rest(x.dim());
  FUSEGRAD_SPREAD(i, 0, x.dim()) {
    FUSEGRAD_FOR(j, 0, i) rest(i, j) = a(i, j) - x[i] * y[j] - y[i] * x[j];
    rest(i, i) = a(i, i) - (x[i] + x[i]) * y[i];
  }
  return rest;
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL Vector<Lane, Dim> unit_vector(Dim dim, int axis) {
  Vector<Lane, Dim> result(dim, Lane{});
  FUSEGRAD_ONCE(crew) result[axis] = constant<Lane>(1);
  return result;
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL Symmetric<Lane, Dim> identity(Dim dim) {
  Symmetric<Lane, Dim> result(dim, Lane{});
  FUSEGRAD_SPREAD(i, 0, dim) result(i, i) = constant<Lane>(1);
  return result;
}

}  // namespace fusegrad::kernels
