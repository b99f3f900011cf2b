#pragma once

#include "kernels/ops/costs/cost.hpp"

namespace fusegrad::kernels {

/// ½ eᵀT⁻¹e.
struct Quadratic {
  static constexpr CostInfo kInfo{.name = "quadratic",
                                  .summary = "half the squared error, in units of the target's covariance",
                                  .default_target_variance = 1};

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL Evaluation<Lane, Dim> operator()(const Pair<Lane, Dim>& x) const {
    const Cholesky t(x.target_cov);
    const auto [weighted_error, q] = t.solve(x.error);
    return {
        .value = 0.5F * q, .grad_mean = weighted_error, .grad_cov = x.zero_matrix(), .status = t.status()};
  }

  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_KERNEL Evaluation<Lane, Dim> to_target(const Pair<Lane, Dim>& x) const {
    const auto own = (*this)(x);
    return {.value = own.value,
            .grad_mean = -1.0F * own.grad_mean,
            .grad_cov = -0.5F * outer(own.grad_mean),
            .status = own.status};
  }
};

}  // namespace fusegrad::kernels
