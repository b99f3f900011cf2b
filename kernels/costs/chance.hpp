#pragma once

#include "kernels/costs/cost.hpp"
#include "kernels/linalg/normal_tail.hpp"

namespace fusegrad::kernels {

/// −log Prob(tᵀx ≤ limit) for x ~ N(m, S), which is −log Φ(z) with z = (limit − tᵀm)/σ and σ² = tᵀS t.
struct Chance {
  static constexpr CostInfo kInfo{.name = "chance",
                                  .summary = "-log of the probability that t'x stays under a limit",
                                  .parameter = "limit"};

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL Evaluation<Lane, Dim> operator()(const Pair<Lane, Dim>& x) const {
    const auto normal = narrow<Lane>(x.target_mean);
    const Lane margin = narrow<Lane>(constant<Wide<Lane>>(x.parameter) - dot(x.target_mean, x.mean));
    const Lane variance = dot(normal, x.cov * normal);
    const Mask<Lane> certain = variance == 0 && margin >= 0;
    const Lane sigma = select(certain, constant<Lane>(1), sqrt(variance));
    const Lane z = margin / sigma;
    const auto tail = normal_tail(select(certain, constant<Lane>(kInfinity<Lane>), z));
    const auto direction = normal / sigma;
    return {.value = tail.minus_log_cdf,
            .grad_mean = tail.hazard * direction,
            .grad_cov = (0.5F * tail.hazard * z) * outer(direction),
            .status = fault_unless<Lane>(!(variance < 0), Status::not_positive_definite)};
  }
};

}  // namespace fusegrad::kernels
