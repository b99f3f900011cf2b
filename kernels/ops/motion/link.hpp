/// How a track's state gets from one message to the next.
#pragma once

#include "kernels/linalg/kinematics.hpp"
#include "kernels/linalg/resize.hpp"
#include "kernels/ops/motion/drift.hpp"
#include "kernels/ops/motion/track_inputs.hpp"
#include "kernels/ops/motion/turning.hpp"

namespace fusegrad::kernels {

/// A state x before a message becomes F x + b at it, with the noise Q. These may also be a loss's gradients.
template <class Lane, class Dim>
struct Line {
  Square<Lane, Dim> f;
  Vector<Lane, Dim> offset;  ///< b, which only a model or a rotation has
  Symmetric<Lane, Dim> q;

  [[nodiscard]] FUSEGRAD_NOINLINE Line resized_to(Dim dim) const {
    return {resized(f, dim, dim), resized(offset, dim), resized(q, dim)};
  }
};

/// The line of the motion's own axes. The extended filter takes a model f as the line that touches it at a
/// point x: F = J and b = f(x) − J x. A lane that does not move stays.
template <class Lane, class Dim>
struct Movement : Line<Lane, Dim> {
  using Line<Lane, Dim>::f;
  using Line<Lane, Dim>::offset;
  using Line<Lane, Dim>::q;

  Lane status{};

  FUSEGRAD_NOINLINE Movement(const TrackInputs<Lane, Dim>& inputs, const Step<Lane>& step,
                             const Vector<Lane, Dim>& x)
      : Line<Lane, Dim>{Square<Lane, Dim>(x.dim()), {x.dim(), Lane{}}, Symmetric<Lane, Dim>(x.dim())} {
    const ScanJob& job = inputs.job;
    const Dim k = q.dim();
    const TrackArrays& given = job.values;
    if (given.transition.data == nullptr) {
      const Kinematics motion(job.motion, k, step.gap, inputs.densities);
      f = motion.transition();
      q = motion.noise();
      if (job.turns) {
        offset = f * x;
        Turning<Lane, Dim>(*job.state_axes, x, step.gap).apply(offset, f);
      } else if (job.models.motion != nullptr) {
        const auto model = inputs.motion(step).forward(x);
        f = model.jacobian;
        offset = model.value;
      } else {
        return;
      }
      offset = offset - f * x;
    } else {
      f = load_matrix<Lane>(given.transition.as<double>(), given.transition.stride, step.rows, k, k);
      const auto noise =
          load_screened<Lane>({job.zeros, given.noise.as<double>(), 0, given.noise.stride}, step.rows, k);
      status = noise.status;
      q = noise.cov;
    }
    status =
        select(step.moves,
               first_fault(fault_if_nan(nan_unless_finite(f) + nan_unless_finite(offset)), status), Lane{});
    const Mask<Lane> holds = !(step.moves && is_ok(status));
    if (!any(holds)) return;
    f = select(holds, placing<Lane>(nullptr, k, k), f);
    fill_where(holds, offset, Lane{});
    fill_where(holds, q, Lane{});
  }
};

/// From a loss's gradients at a `Movement` whose F this is. Adds to that at the point x, and returns that at
/// the gap.
template <class Lane, class Dim>
FUSEGRAD_NOINLINE Lane pull_back_movement(const TrackInputs<Lane, Dim>& inputs, const Step<Lane>& step,
                                          const Vector<Lane, Dim>& x, const Square<Lane, Dim>& f,
                                          Line<Lane, Dim>& grad, Vector<Lane, Dim>& grad_x,
                                          TrackSums<Lane, Dim>& sums) {
  const ScanJob& job = inputs.job;
  if (job.gradients.transition.data != nullptr)
    store(job.gradients.transition.as<double>(), step.rows, grad.f);
  if (job.gradients.noise.data != nullptr) store(job.gradients.noise.as<double>(), step.rows, grad.q);
  if (job.values.transition.data != nullptr) return Lane{};

  Lane grad_gap{};
  if (job.turns) {
    const Triple& at = job.state_axes->angles;
    Vector<Lane, Dim> against(x.dim(), Lane{});
    set_part(against, at, Vector3<Lane>{} - part(grad.offset, at));
    add_outer(grad.f, against, x);
    grad_x += transposed(f) * against;
    grad_gap =
        Turning<Lane, Dim>(*job.state_axes, x, step.gap).pull_back(part(grad.offset, at), grad.f, grad_x);
  }
  grad_gap +=
      Kinematics(job.motion, x.dim(), step.gap, inputs.densities).pull_back(grad.f, grad.q, sums.densities);
  if (job.models.motion == nullptr) return grad_gap;
  const auto run = inputs.motion(step);
  add_outer(grad.f, -1.0F * grad.offset, x);
  grad_x += run.backward(x, grad.offset, grad.f) - transposed(f) * grad.offset;
  sums.add_parameters(run, job);
  return grad_gap + run.grad_extra(0);
}

/// The line of the whole state, with the drifts. A fault in F or Q goes into `status`.
template <class Lane, class Dim>
FUSEGRAD_NOINLINE Line<Lane, Dim> link_at(const TrackInputs<Lane, Dim>& inputs, const Step<Lane>& step,
                                          const Vector<Lane, Dim>& x, Lane& status) {
  const Movement<Lane, Dim> movement(inputs, step, x);
  status = movement.status;
  auto whole = movement.resized_to(Dim(inputs.job.whole_dim()));
  if (inputs.job.drift.coefficients != nullptr)
    Drift<Lane, Dim>(inputs.job, step.rows).move(step.moves && is_ok(status), whole.f, whole.q);
  return whole;
}

}  // namespace fusegrad::kernels
