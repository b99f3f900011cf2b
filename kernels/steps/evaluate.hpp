#pragma once

#include "kernels/costs/cost.hpp"
#include "kernels/jobs.hpp"
#include "kernels/steps/rows.hpp"
#include "kernels/steps/screen.hpp"

namespace fusegrad::kernels {

/// Screens the estimates from `first` on, one in each lane, and stores their cost and gradients.
template <class Cost, class Lane, class Dim>
FUSEGRAD_KERNEL void evaluate(const CostJob<RealOf<Lane>>& job, Index first) {
  const Dim dim(job.dim);
  Rows<Lane> rows;
  Rows<Lane> target_rows;
  FUSEGRAD_FOR(lane, 0, kWidth<Lane>) {
    rows[lane] = lane < job.count - first ? first + lane : first;
    target_rows[lane] = job.target_index != nullptr ? job.target_index[rows[lane]] : rows[lane];
  }
  const auto estimate = load_screened<Lane>(job.estimates, rows, dim);
  const auto target = load_screened<Lane>(job.targets, target_rows, dim);

  const auto result = Cost{}(Pair<Lane, Dim>{.dim = dim,
                                             .mean = estimate.mean,
                                             .cov = estimate.cov,
                                             .target_mean = target.mean,
                                             .target_cov = target.cov,
                                             .error = narrow<Lane>(estimate.mean - target.mean)});
  const Lane overflow = fault_if_nan(nan_unless_finite(result.value) + nan_unless_finite(result.grad_mean) +
                                     nan_unless_finite(result.grad_cov));
  const Lane status = first_fault(estimate.status, target.status, result.status, overflow);

  store<Lane>(job.value, rows, result.value);
  store(job.grad_mean, rows, result.grad_mean);
  store(job.grad_cov, rows, result.grad_cov);
  store_status(job.status, rows, status);
  if (any(!is_ok(status))) [[unlikely]] {
    for (const Index row : rows) {
      if (job.status[row] == Status::ok) continue;
      blank(job.value, row, 1);
      blank(job.grad_mean, row, dim);
      blank(job.grad_cov, row, dim * dim);
    }
  }
}

}  // namespace fusegrad::kernels
