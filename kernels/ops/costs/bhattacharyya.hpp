#pragma once

#include "kernels/linalg/divergence.hpp"
#include "kernels/ops/costs/cost.hpp"

namespace fusegrad::kernels {

/// ⅛ eᵀM⁻¹e + ½ log det M − ¼ log det S − ¼ log det T, with M = (S + T)/2.
///
/// The determinants cancel when S is near T. Since trace(M⁻¹S) + trace(M⁻¹T) = 2d, they equal a quarter of
/// the divergences of S and T from M, and those are never negative.
struct Bhattacharyya {
  static constexpr CostInfo kInfo{.name = "bhattacharyya",
                                  .summary = "a symmetric distance between the two Gaussians",
                                  .default_target_variance = 1};
  using Mirror = Bhattacharyya;

  template <class Lane, class Dim>
  FUSEGRAD_NOINLINE Evaluation<Lane, Dim> operator()(const Pair<Lane, Dim>& x) const {
    const Cholesky s(x.cov);
    const Cholesky t(x.target_cov);
    const Cholesky middle(0.5F * (x.cov + x.target_cov));
    const auto [weighted_error, q] = middle.solve(x.error);
    return {.value = 0.125F * q + 0.25F * (log_det_divergence(s, middle) + log_det_divergence(t, middle)),
            .grad_mean = 0.25F * weighted_error,
            .grad_cov = x.wants_cov ? 0.25F * (middle.inverse() - s.inverse()) - outer(0.25F * weighted_error)
                                    : x.zero_matrix(),
            .status = first_fault(s.status(), t.status(), middle.status())};
  }
};

}  // namespace fusegrad::kernels
