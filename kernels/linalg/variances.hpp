/// Keeps the variances of a computed covariance honest.
#pragma once

#include "kernels/linalg/axes.hpp"
#include "kernels/linalg/matrix_products.hpp"
#include "kernels/linalg/products.hpp"

namespace fusegrad::kernels {

/// The most that each variance of A S Aᵀ can be, given only the variances of S: (Σⱼ |Aᵢⱼ| σⱼ)².
template <class Lane, class Height, class Width>
FUSEGRAD_PRIMITIVE Vector<Lane, Height> variance_bound(const Matrix<Lane, Height, Width>& a,
                                                       const Symmetric<Lane, Width>& s) {
  const auto sigma = on_each_axis([](Lane variance) { return sqrt(variance); }, diagonal(s));
  Vector<Lane, Height> bound(height(a));
  FUSEGRAD_SPREAD(i, 0, height(a)) {
    Lane sum{};
    FUSEGRAD_FOR(j, 0, width(a)) sum += abs(a(i, j)) * sigma[j];
    bound[i] = sum * sum;
  }
  return bound;
}

/// Raises to 0 each variance that rounding has left just below it. One that is further below, beside its
/// `scale`, shows that an input was no covariance, and gives a fault.
template <class Lane, class Dim>
FUSEGRAD_PRIMITIVE Lane clamp_variances(Symmetric<Lane, Dim>& cov, const Vector<Lane, Dim>& scale) {
  constexpr float kMostRounding = 1e-4F;
  const auto variances = diagonal(cov);
  set_diagonal(cov, on_each_axis([](Lane variance) { return max(Lane{}, variance); }, variances));
  return fault_unless<Lane>(!on_some_axis(variances < -kMostRounding * scale), Status::not_positive_definite);
}

}  // namespace fusegrad::kernels
