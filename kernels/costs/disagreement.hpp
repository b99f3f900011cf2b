#pragma once

#include "kernels/costs/cost.hpp"
#include "kernels/linalg/matrix_products.hpp"

namespace fusegrad::kernels {

/// A group's cost: ½ [Σ log det 2πSᵢ − log det 2πP + Σ rᵢᵀSᵢ⁻¹rᵢ], with P and the residuals rᵢ from
/// `information`. It is the negative log likelihood of the members when the truth is unknown. An unmeasured
/// axis is left out of its member's terms.
struct Disagreement {
  static constexpr CostInfo kInfo{.name = "disagreement",
                                  .summary = "how unlikely a group is, given its own covariances",
                                  .of_group = true};

  /// One member's gradients, and its part of the cost of a group of n. The fused mean minimises the cost,
  /// so its change adds nothing to the gradients.
  template <class Lane, class Dim>
  FUSEGRAD_KERNEL Evaluation<Lane, Dim> operator()(const Cholesky<Lane, Dim>& s,
                                                   const Vector<Lane, Dim>& residual,
                                                   const Symmetric<Lane, Dim>& p, Lane n) const {
    const auto [pull, q] = s.solve(residual);
    const auto y = s.inverse();
    const Cholesky fused(p);
    return {.value = 0.5F * (q + log_volume(s) - log_volume(fused) / n),
            .grad_mean = pull,
            .grad_cov = 0.5F * (y - sandwich(y, p) - outer(pull)),
            .status = no_fault<Lane>()};
  }

 private:
  /// log det 2πS over the measured axes.
  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL Lane log_volume(const Cholesky<Lane, Dim>& s) {
    auto pivots = s.pivot();
    Lane measured{};
    FUSEGRAD_FOR(i, 0, s.dim()) {
      measured += select(pivots[i] < kInfinity<Lane>, constant<Lane>(1), Lane{});
      pivots[i] = select(pivots[i] < kInfinity<Lane>, pivots[i], constant<Lane>(1));
    }
    return log_product(pivots) + measured * constant<Lane>(kLog2Pi);
  }
};

}  // namespace fusegrad::kernels
