#pragma once

#include "kernels/linalg/divergence.hpp"
#include "kernels/linalg/matrix_products.hpp"
#include "kernels/ops/costs/cost.hpp"

namespace fusegrad::kernels {

struct Kl;

/// KL(N(t, T) ‖ N(m, S)). The covariance gradient has S⁻¹(S − T)S⁻¹, so that it is 0 at S = T.
struct ReverseKl {
  static constexpr CostInfo kInfo{.name = "reverse-kl",
                                  .summary = "Kullback-Leibler divergence of the target from the estimate",
                                  .default_target_variance = 1};
  using Mirror = Kl;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL Evaluation<Lane, Dim> operator()(const Pair<Lane, Dim>& x) const {
    const Cholesky s(x.cov);
    const Cholesky t(x.target_cov);
    const auto [weighted_error, q] = s.solve(x.error);
    return {.value = 0.5F * (q + log_det_divergence(t, s)),
            .grad_mean = weighted_error,
            .grad_cov = x.wants_cov
                            ? 0.5F * (sandwich(s.inverse(), x.cov - x.target_cov) - outer(weighted_error))
                            : x.zero_matrix(),
            .status = first_fault(s.status(), t.status())};
  }
};

}  // namespace fusegrad::kernels
