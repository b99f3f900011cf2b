#pragma once

#include "kernels/costs/cost.hpp"
#include "kernels/jobs.hpp"
#include "kernels/linalg/angles.hpp"
#include "kernels/steps/results.hpp"
#include "kernels/steps/screen.hpp"

namespace fusegrad::kernels {

/// Adds the mean's remainder to m − t, and wraps its angles.
template <class Lane, class Dim>
FUSEGRAD_SHARED void refine_error(const CostJob<RealOf<Lane>>& job, const Rows<Lane>& rows,
                                  Vector<Wide<Lane>, Dim>& error) {
  FUSEGRAD_FOR(i, 0, error.dim()) {
    if (job.remainder != nullptr)
      error[i] = error[i] + gather<Wide<Lane>>(job.remainder + i, rows, error.dim());
    if (job.screen.is_angle != nullptr && job.screen.is_angle[i] != 0) {
      error[i] = map_lanes(error[i], [](double angle) { return angle - whole_turns(angle); });
    }
  }
}

/// Whether q = eᵀ(S + T)⁻¹e passes the gate.
template <class Lane, class Dim>
FUSEGRAD_SHARED Lane gate_status(const CostJob<RealOf<Lane>>& job, const Pair<Lane, Dim>& x) {
  const Cholesky c(x.cov + (job.target_cov_given ? 1.0F : 0.0F) * x.target_cov);
  return first_fault(
      c.status(),
      fault_unless<Lane>(c.solve(x.error).quadratic <= constant<Lane>(job.screen.gate), Status::gated));
}

/// Screens the estimates from `first` on, one in each lane, and stores their cost and gradients.
template <class Cost, class Lane, class Dim>
FUSEGRAD_KERNEL void evaluate(const CostJob<RealOf<Lane>>& job, Index first, const Cost& cost = {}) {
  const Dim dim(job.dim);
  const Rows<Lane> rows = rows_from<Lane>(first, job.count);
  const auto estimate = load_screened<Lane>(job.estimates, rows, dim);
  const auto target =
      load_screened<Lane>(job.targets, job.target_index ? look_up(job.target_index, rows) : rows, dim);
  auto error = estimate.mean - target.mean;
  if (job.remainder != nullptr || job.screen.is_angle != nullptr) refine_error<Lane>(job, rows, error);

  const Pair<Lane, Dim> pair{.dim = dim,
                             .mean = estimate.mean,
                             .cov = estimate.cov,
                             .target_mean = target.mean,
                             .target_cov = target.cov,
                             .error = narrow<Lane>(error),
                             .parameter = job.parameter,
                             .offset = job.offset};
  const Lane gate = job.screen.gate > 0 ? gate_status(job, pair) : Lane{};
  auto result = cost(pair);
  result.status = first_fault(result.status, gate);
  store_results(job.out, rows, first_fault(estimate.status, target.status), result);
}

}  // namespace fusegrad::kernels
