#pragma once

#include "kernels/costs/cost.hpp"
#include "kernels/linalg/bures.hpp"

namespace fusegrad::kernels {

/// The squared 2-Wasserstein distance: eᵀe + trace(S + T − 2 (T^½ S T^½)^½). With T = 0 that is
/// eᵀe + trace S, and nothing needs factorising.
struct Wasserstein {
  static constexpr CostInfo kInfo{.name = "wasserstein",
                                  .summary = "the squared distance that the probability mass must move"};

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL Evaluation<Lane, Dim> operator()(const Pair<Lane, Dim>& x) const {
    const Mask<Lane> to_point = trace(x.target_cov) == 0;
    const auto shape = bures(x.cov, x.target_cov, !to_point);
    return {.value = dot(x.error, x.error) + select(to_point, trace(x.cov), shape.value),
            .grad_mean = 2.0F * x.error,
            .grad_cov = select(to_point, identity<Lane>(x.dim), shape.gradient),
            .status = select(to_point, Lane{}, shape.status)};
  }
};

}  // namespace fusegrad::kernels
