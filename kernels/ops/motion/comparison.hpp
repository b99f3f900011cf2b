#pragma once

#include "kernels/linalg/angles.hpp"
#include "kernels/ops/motion/link.hpp"

namespace fusegrad::kernels {

/// A message z beside what it would be if the state were some point: z − h(point), and the Jacobian H there.
/// Both are 0 on the axes that it does not measure. Its angles are brought to within π. The arguments must
/// outlive it.
template <class Lane, class Dim>
class Comparison {
 public:
  Square<Lane, Dim> h;
  Vector<Lane, Dim> error;

  FUSEGRAD_NOINLINE Comparison(const TrackInputs<Lane, Dim>& inputs, const Rows<Lane>& rows,
                               const Vector<Lane, Dim>& point, const Estimate<Lane, Dim>& seen)
      : h(inputs.matrix(rows)),
        error(seen.mean - h * point),
        inputs_(inputs),
        rows_(rows),
        point_(point),
        seen_(seen) {
    const ScanJob& job = inputs.job;
    const auto measured = measured_axes(diagonal(seen.cov));
    if (job.models.measure != nullptr) {
      const auto model = inputs.measure(rows, on_some_axis(measured)).forward(point);
      h = model.jacobian;
      error = seen.mean - model.value;
    }
    if (job.state_axes != nullptr) Sight<Lane, Dim>(job, rows, point, seen).apply(error, h);
    error = only_on(measured, error);
    if (job.is_angle != nullptr) error = error - whole_turns(error, job.is_angle);
    if (any(!on_every_axis(measured))) h = select_rows(measured, h, Square<Lane, Dim>(h.dim(), Lane{}));
  }

  /// Turns the gradient at the error into that at the message, and returns that at the point.
  FUSEGRAD_NOINLINE Vector<Lane, Dim> pull_back(Vector<Lane, Dim>& gradient, Square<Lane, Dim> grad_h,
                                                const TrackSums<Lane, Dim>& sums) const {
    const ScanJob& job = inputs_.job;
    const auto measured = measured_axes(diagonal(seen_.cov));
    grad_h = select_rows(measured, grad_h, Square<Lane, Dim>(h.dim(), Lane{}));
    if (job.state_axes != nullptr) {
      Vector3<Lane> grad_arm{};
      const auto grad_point = Sight<Lane, Dim>(job, rows_, point_, seen_)
                                  .pull_back(gradient, grad_h, inputs_.matrix(rows_), grad_arm);
      for (int i = 0; i < 3; ++i) sums.give(job.gradients.arm, i, rows_, grad_arm[i]);
      return grad_point;
    }
    if (job.models.measure != nullptr) {
      const auto run = inputs_.measure(rows_, on_some_axis(measured));
      const auto grad_point = run.backward(point_, only_on(measured, -1.0F * gradient), grad_h);
      sums.add_parameters(run, job);
      for (int k = 0; k < kFrameSize; ++k) sums.give(job.gradients.frame, k, rows_, run.grad_extra(k));
      return grad_point;
    }
    if (job.gradients.matrix.data != nullptr) {
      add_outer(grad_h, -1.0F * gradient, point_);
      store(job.gradients.matrix.as<double>(), rows_, grad_h);
    }
    return -1.0F * (transposed(h) * gradient);
  }

 private:
  const TrackInputs<Lane, Dim>& inputs_;
  const Rows<Lane>& rows_;
  const Vector<Lane, Dim>& point_;
  const Estimate<Lane, Dim>& seen_;
};

}  // namespace fusegrad::kernels
