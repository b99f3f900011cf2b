#pragma once

#include "kernels/linalg/matrix_products.hpp"
#include "kernels/ops/costs/cost.hpp"

namespace fusegrad::kernels {

/// ½ eᵀT⁻¹e + ½ trace(T⁻¹S): the mean of `quadratic` over x ~ N(m, S).
struct ExpectedQuadratic {
  static constexpr CostInfo kInfo{.name = "expected-quadratic",
                                  .summary = "quadratic, averaged over the estimate's uncertainty",
                                  .default_target_variance = 1};

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL Evaluation<Lane, Dim> operator()(const Pair<Lane, Dim>& x) const {
    const Cholesky t(x.target_cov);
    const auto [weighted_error, q] = t.solve(x.error);
    const auto weight = t.inverse();
    return {.value = 0.5F * (q + dot(weight, x.cov)),
            .grad_mean = weighted_error,
            .grad_cov = 0.5F * weight,
            .status = t.status()};
  }

  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_KERNEL Evaluation<Lane, Dim> to_target(const Pair<Lane, Dim>& x) const {
    const auto own = (*this)(x);
    return {.value = own.value,
            .grad_mean = -1.0F * own.grad_mean,
            .grad_cov = x.wants_cov ? -0.5F * outer(own.grad_mean) - 2.0F * sandwich(own.grad_cov, x.cov)
                                    : x.zero_matrix(),
            .status = own.status};
  }
};

}  // namespace fusegrad::kernels
