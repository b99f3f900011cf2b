#pragma once

#include "kernels/ops/costs/cost.hpp"

namespace fusegrad::kernels {

/// Negative log likelihood of the target: ½ (eᵀC⁻¹e + log det C + d log 2π), with C = S + T.
struct Nll {
  static constexpr CostInfo kInfo{.name = "nll", .summary = "negative log likelihood of the target"};
  using Mirror = Nll;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL Evaluation<Lane, Dim> operator()(const Pair<Lane, Dim>& x) const {
    const Cholesky c(x.cov + x.target_cov);
    const auto [weighted_error, q] = c.solve(x.error);
    return {.value = 0.5F * (q + c.log_det() + constant<Lane>(x.dim * kLog2Pi)),
            .grad_mean = weighted_error,
            .grad_cov = x.wants_cov ? 0.5F * (c.inverse() - outer(weighted_error)) : x.zero_matrix(),
            .status = c.status()};
  }
};

}  // namespace fusegrad::kernels
