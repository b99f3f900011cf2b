/// The kernels that join the preprocessing, `to_common` and `predict`, to the operation that follows.
#pragma once

#include <cmath>
#include <limits>

#include "kernels/patterns/rows.hpp"

namespace fusegrad::kernels {

/// The time of each group's latest valid member, or failing that its latest of all.
template <class Real>
struct FindLatest {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  Groups groups;
  EstimateRows<Real> members;
  Operand time;
  int dim;
  double* latest;

  FUSEGRAD_KERNEL void operator()(Index group) const {
    double best = std::numeric_limits<double>::quiet_NaN();
    bool best_is_valid = false;
    for (Index at = groups.offsets[group + 1] - 1; at >= groups.offsets[group]; --at) {
      const Index member = groups.member_at(at);
      const double own = *row_of<double>(time, member);
      if (!std::isfinite(own) || (best_is_valid && own <= best)) continue;
      const bool valid = diagnose<false>(members.mean + member * members.mean_stride,
                                         members.cov + member * members.cov_stride, dim) == Status::ok;
      if (!valid && (best_is_valid || own <= best)) continue;
      best = own;
      best_is_valid = valid;
    }
    latest[group] = best;
  }
};

/// Gives an item the fault that a step found: in place of its own if the step came first, and otherwise only
/// if it has none.
template <class Real>
struct MergeFaults {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  Operand of_step;
  bool step_came_first;
  Status* status;
  Real* cost;  ///< May be null.

  FUSEGRAD_KERNEL void operator()(Index item) const {
    const Status fault = *row_of<Status>(of_step, item);
    if (fault == Status::ok || (!step_came_first && status[item] != Status::ok)) return;
    status[item] = fault;
    blank(cost, item, 1);
  }
};

}  // namespace fusegrad::kernels
