#pragma once

#include "kernels/linalg/kinematics.hpp"
#include "kernels/linalg/space.hpp"
#include "kernels/patterns/scan/tracks.hpp"

namespace fusegrad::kernels {

/// The process noise of each lane's track. It is 0 if the caller gives F and Q.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Vector<Lane, Dim> load_densities(const ScanJob& job, const Rows<Lane>& tracks) {
  const Operand& from = job.values.process_noise;
  if (from.data == nullptr) return {Dim(1), Lane{}};
  return load_vector<Lane>(from.as<double>(), from.stride, tracks, Dim(job.sizes[Extent::densities]));
}

/// F and Q from the state before a message to the state at it. They are I and 0 in a lane that does not move.
template <class Lane, class Dim>
struct Link {
  Square<Lane, Dim> f;
  Symmetric<Lane, Dim> q;
  Lane status{};

  FUSEGRAD_NOINLINE Link(const ScanJob& job, const Vector<Lane, Dim>& densities, const Step<Lane>& step)
      : f(Dim(job.sizes.k())), q(Dim(job.sizes.k())) {
    const Dim k = q.dim();
    const TrackArrays& given = job.values;
    if (given.transition.data == nullptr) {
      const Kinematics motion(job.motion, k, step.gap, densities);
      f = motion.transition();
      q = motion.noise();
      return;
    }
    f = load_matrix<Lane>(given.transition.as<double>(), given.transition.stride, step.rows, k, k);
    const auto noise =
        load_screened<Lane>({job.zeros, given.noise.as<double>(), 0, given.noise.stride}, step.rows, k);
    status = select(step.moves, first_fault(fault_if_nan(nan_unless_finite(f)), noise.status), Lane{});
    q = noise.cov;
    const Mask<Lane> holds = !(step.moves && is_ok(status));
    if (!any(holds)) return;
    f = select(holds, placing<Lane>(nullptr, k, k), f);
    fill_where(holds, q, Lane{});
  }
};

}  // namespace fusegrad::kernels
