#pragma once

#include "kernels/costs/cost.hpp"
#include "kernels/jobs.hpp"
#include "kernels/steps/rows.hpp"

namespace fusegrad::kernels {

template <class Real>
FUSEGRAD_RARE void blank_if_faulty(const GradientRows<Real>& out, Index row, int dim) {
  if (out.status[row] == Status::ok) return;
  if (out.value != nullptr) blank(out.value, row, 1);
  blank(out.grad_mean, row, dim);
  blank(out.grad_cov, row, dim * dim);
}

/// Stores a result, or NaN and the reason: a fault of the input, else one of the result, else an overflow.
template <class Lane, class Dim>
FUSEGRAD_SHARED void store_results(const GradientRows<RealOf<Lane>>& out, const Rows<Lane>& rows,
                                   Lane input_status, const Evaluation<Lane, Dim>& result) {
  const Lane overflow = fault_if_nan(nan_unless_finite(result.value) + nan_unless_finite(result.grad_mean) +
                                     nan_unless_finite(result.grad_cov));
  const Lane status = first_fault(input_status, result.status, overflow);
  if (out.value != nullptr) store<Lane>(out.value, rows, result.value);
  store(out.grad_mean, rows, result.grad_mean);
  store(out.grad_cov, rows, result.grad_cov);
  store_status(out.status, rows, status);
  if (any(!is_ok(status))) [[unlikely]] {
    for (const Index row : rows) blank_if_faulty(out, row, result.grad_mean.dim());
  }
}

}  // namespace fusegrad::kernels
