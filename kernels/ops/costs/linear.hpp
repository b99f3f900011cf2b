#pragma once

#include "kernels/ops/costs/cost.hpp"

namespace fusegrad::kernels {

/// tᵀm: the target is a price for each axis. Nothing centres this product, so it is taken in float64.
struct Linear {
  static constexpr CostInfo kInfo{.name = "linear", .summary = "t'm: the target holds a price per axis"};
  using Mirror = Linear;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL Evaluation<Lane, Dim> operator()(const Pair<Lane, Dim>& x) const {
    return {.value = narrow<Lane>(dot(x.target_mean, x.mean)),
            .grad_mean = narrow<Lane>(x.target_mean),
            .grad_cov = x.zero_matrix(),
            .status = no_fault<Lane>()};
  }
};

}  // namespace fusegrad::kernels
