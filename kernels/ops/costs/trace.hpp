#pragma once

#include "kernels/ops/costs/cost.hpp"

namespace fusegrad::kernels {

/// trace S.
struct Trace : WithoutTarget {
  static constexpr CostInfo kInfo{.name = "trace", .summary = "the sum of the variances"};

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL Evaluation<Lane, Dim> operator()(const Pair<Lane, Dim>& x) const {
    return {.value = trace(x.cov),
            .grad_mean = {x.dim, Lane{}},
            .grad_cov = identity<Lane>(x.dim),
            .status = no_fault<Lane>()};
  }
};

}  // namespace fusegrad::kernels
