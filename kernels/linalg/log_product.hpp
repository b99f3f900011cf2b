#pragma once

#include "kernels/linalg/array.hpp"
#include "kernels/linalg/logarithm.hpp"

namespace fusegrad::kernels {

/// A product of positive numbers that knows whether it has left the range of normal numbers. One
/// logarithm of it replaces d of them, but on real covariances it can overflow or underflow.
template <class Lane>
struct Product {
  Lane value = constant<Lane>(1);
  Lane lowest = constant<Lane>(1);

  FUSEGRAD_KERNEL void multiply(Lane factor) {
    value *= factor;
    lowest = min(lowest, min(factor, value));
  }

  [[nodiscard]] FUSEGRAD_KERNEL Mask<Lane> in_range() const {
    return lowest >= kSmallestNormal<Lane> && value <= kLargest<Lane>;
  }
};

/// log Π xᵢ, for any positive xᵢ.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Lane log_product(const Vector<Lane, Dim>& x) {
  Product<Lane> product;
  FUSEGRAD_FOR(i, 0, x.dim()) product.multiply(x[i]);
  const Lane quick = log_of_normal(product.value);
  if (!any(!product.in_range())) return quick;
  Lane sum{};
  FUSEGRAD_FOR(i, 0, x.dim()) sum += log(x[i]);
  return select(product.in_range(), quick, sum);
}

}  // namespace fusegrad::kernels
