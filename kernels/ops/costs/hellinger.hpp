#pragma once

#include "kernels/ops/costs/bhattacharyya.hpp"
#include "kernels/ops/costs/cost.hpp"

namespace fusegrad::kernels {

/// The squared Hellinger distance: 1 − exp(−B), with B the Bhattacharyya distance.
struct Hellinger {
  static constexpr CostInfo kInfo{.name = "hellinger",
                                  .summary = "bhattacharyya, squashed to between 0 and 1",
                                  .default_target_variance = 1};
  using Mirror = Hellinger;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL Evaluation<Lane, Dim> operator()(const Pair<Lane, Dim>& x) const {
    return squashed(Bhattacharyya{}(x));
  }

  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL Evaluation<Lane, Dim> squashed(const Evaluation<Lane, Dim>& b) {
    const Lane overlap = exp(-b.value);
    return {.value = -expm1(-b.value),
            .grad_mean = overlap * b.grad_mean,
            .grad_cov = overlap * b.grad_cov,
            .status = b.status};
  }
};

}  // namespace fusegrad::kernels
