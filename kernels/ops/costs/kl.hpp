#pragma once

#include "kernels/linalg/divergence.hpp"
#include "kernels/ops/costs/cost.hpp"

namespace fusegrad::kernels {

struct ReverseKl;

/// KL(N(m, S) ‖ N(t, T)) = ½ (eᵀT⁻¹e + trace(T⁻¹S) − d − log det(T⁻¹S)).
struct Kl {
  static constexpr CostInfo kInfo{.name = "kl",
                                  .summary = "Kullback-Leibler divergence of the estimate from the target",
                                  .default_target_variance = 1};
  using Mirror = ReverseKl;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL Evaluation<Lane, Dim> operator()(const Pair<Lane, Dim>& x) const {
    const Cholesky s(x.cov);
    const Cholesky t(x.target_cov);
    const auto [weighted_error, q] = t.solve(x.error);
    return {.value = 0.5F * (q + log_det_divergence(s, t)),
            .grad_mean = weighted_error,
            .grad_cov = x.wants_cov ? 0.5F * (t.inverse() - s.inverse()) : x.zero_matrix(),
            .status = first_fault(s.status(), t.status())};
  }
};

}  // namespace fusegrad::kernels
