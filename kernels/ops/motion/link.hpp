#pragma once

#include "kernels/linalg/kinematics.hpp"
#include "kernels/ops/motion/turning.hpp"
#include "kernels/patterns/scan/tracks.hpp"
#include "kernels/tape/model.hpp"

namespace fusegrad::kernels {

/// What the steps of a tile's tracks share.
template <class Lane, class Dim>
struct TrackInputs {
  const ScanJob& job;
  Rows<Lane> tracks;
  Lane* scratch;                ///< For the models
  Vector<Lane, Dim> densities;  ///< They are 0 if the caller gives F and Q.

  FUSEGRAD_NOINLINE TrackInputs(const ScanJob& its_job, const Rows<Lane>& numbers, Lane* its_scratch)
      : job(its_job),
        tracks(numbers),
        scratch(its_scratch),
        densities(Dim(max(job.sizes[Extent::densities], 1)), Lane{}) {
    const Operand& from = job.values.process_noise;
    if (from.data != nullptr)
      densities = load_vector<Lane>(from.as<double>(), from.stride, tracks, densities.dim());
  }

  [[nodiscard]] FUSEGRAD_NOINLINE ModelRun<Lane, Dim> motion(const Step<Lane>& step) const {
    const ModelRun<Lane, Dim> run(*job.models.motion, scratch, step.moves);
    run.set_extra(0, step.gap);
    run.load_parameters(job.values.motion_params, tracks);
    return run;
  }

  [[nodiscard]] FUSEGRAD_NOINLINE ModelRun<Lane, Dim> measure(const Rows<Lane>& messages,
                                                              Mask<Lane> lanes) const {
    const ModelRun<Lane, Dim> run(*job.models.measure, scratch, lanes);
    run.load_extras(job.values.frame, messages);
    run.load_parameters(job.values.motion_params, tracks);
    return run;
  }
};

/// The extended filter takes a model f as the line A x + b that touches it at x: A = J and b = f(x) − J x.
/// This goes from a loss's gradients at A and b to that at the point of contact.
template <class Lane, class Dim>
FUSEGRAD_NOINLINE Vector<Lane, Dim> pull_back_tangent(const ModelRun<Lane, Dim>& run,
                                                      const Vector<Lane, Dim>& x, const Square<Lane, Dim>& a,
                                                      Square<Lane, Dim> grad_a,
                                                      const Vector<Lane, Dim>& grad_b) {
  add_outer(grad_a, -1.0F * grad_b, x);
  return run.backward(x, grad_b, grad_a) - transposed(a) * grad_b;
}

/// The state x before a message becomes F x + b at it, with the noise Q. In a lane that does not move, it
/// stays.
template <class Lane, class Dim>
struct Link {
  Square<Lane, Dim> f;
  Vector<Lane, Dim> offset;  ///< b, which only a model or a rotation has
  Symmetric<Lane, Dim> q;
  Lane status{};

  FUSEGRAD_NOINLINE Link(const TrackInputs<Lane, Dim>& inputs, const Step<Lane>& step,
                         const Vector<Lane, Dim>& x)
      : f(x.dim()), offset(x.dim(), Lane{}), q(x.dim()) {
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

}  // namespace fusegrad::kernels
