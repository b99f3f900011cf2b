#pragma once

#include "kernels/ops/costs/cost.hpp"

namespace fusegrad::kernels {

/// log det S.
struct Logdet : WithoutTarget {
  static constexpr CostInfo kInfo{.name = "logdet", .summary = "log of the volume of the uncertainty"};

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL Evaluation<Lane, Dim> operator()(const Pair<Lane, Dim>& x) const {
    const Cholesky s(x.cov);
    return {.value = s.log_det(),
            .grad_mean = {x.dim, Lane{}},
            .grad_cov = x.wants_cov ? s.inverse() : x.zero_matrix(),
            .status = s.status()};
  }
};

}  // namespace fusegrad::kernels
