/// Copies of arrays at another size. They keep their first entries, and any new ones are 0.
#pragma once

#include "kernels/linalg/array.hpp"

namespace fusegrad::kernels {

/// For a vector or a triangle, whose first entries do not depend on its size.
template <class Lane, class Dim, class Shape>
FUSEGRAD_PRIMITIVE Array<Lane, Dim, Shape> resized(const Array<Lane, Dim, Shape>& a, Dim dim) {
  Array<Lane, Dim, Shape> result(dim);
  const int kept = a.size();
  FUSEGRAD_SPREAD(k, 0, result.size()) result[k] = k < kept ? a[k] : Lane{};
  return result;
}

template <class Lane, class Dim>
FUSEGRAD_PRIMITIVE Square<Lane, Dim> resized(const Square<Lane, Dim>& a, Dim height, Dim width) {
  Square<Lane, Dim> result(Extents<Dim, Dim>(height, width));
  FUSEGRAD_SPREAD(i, 0, height) {
    FUSEGRAD_FOR(j, 0, width) result(i, j) = i < a.dim().height && j < a.dim().width ? a(i, j) : Lane{};
  }
  return result;
}

}  // namespace fusegrad::kernels
