#pragma once

#include "kernels/linalg/bures.hpp"
#include "kernels/ops/costs/cost.hpp"

namespace fusegrad::kernels {

/// The squared 2-Wasserstein distance: eᵀe + trace(S + T − 2 (T^½ S T^½)^½). With T = 0 that is
/// eᵀe + trace S, and nothing needs factorising.
struct Wasserstein {
  static constexpr CostInfo kInfo{.name = "wasserstein",
                                  .summary = "the squared distance that the probability mass must move"};

  template <class Lane, class Dim>
  FUSEGRAD_NOINLINE Evaluation<Lane, Dim> operator()(const Pair<Lane, Dim>& x) const {
    const Mask<Lane> to_point = trace(x.target_cov) == 0;
    const auto shape = bures(x.cov, x.target_cov, !to_point);
    return {.value = dot(x.error, x.error) + select(to_point, trace(x.cov), shape.value),
            .grad_mean = 2.0F * x.error,
            .grad_cov = select(to_point, identity<Lane>(x.dim), shape.gradient),
            .status = select(to_point, Lane{}, shape.status)};
  }

  /// The cost is symmetric. But at a singular T, such as that of a point, only the mean has a gradient.
  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_KERNEL Evaluation<Lane, Dim> to_target(const Pair<Lane, Dim>& x) const {
    auto result = (*this)(x);
    result.grad_mean *= constant<Lane>(-1);
    if (!x.wants_cov) return result;
    const auto mirrored = (*this)(x.mirrored());
    result.grad_cov = mirrored.grad_cov;
    result.status = first_fault(result.status, mirrored.status);
    return result;
  }
};

}  // namespace fusegrad::kernels
