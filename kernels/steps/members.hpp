/// The steps before and after a fold that take one member in each lane.
#pragma once

#include "kernels/rules/information.hpp"
#include "kernels/steps/screen.hpp"
#include "kernels/work.hpp"

namespace fusegrad::kernels {

/// Finds the bad members ahead of the fold, so that they have no say in a group's angles, gate or weights.
struct Admit {
  static constexpr LaneKind kLanes = LaneKind::simd;
  static constexpr bool kFixedSizes = false;

  template <class Lane, class Dim, class Real>
  static FUSEGRAD_KERNEL void run(const Work<Real>& work, Index first, Index count) {
    const Dim dim(work.dim);
    const Rows<Lane> rows = rows_from<Lane>(first, count);
    const auto member = work.by_information() ? load_screened<Lane, true>(work.members, rows, dim)
                                              : load_screened<Lane, false>(work.members, rows, dim);
    Lane status = member.status;
    if (work.by_information() || work.screen.gate > 0) {
      const Information::Summary<Lane, Dim> one(member);
      status = first_fault(status, one.status);
      if (work.information != nullptr) store(work.information, rows, one.information);
    }
    if (work.admitted) status = first_fault(gather<Lane>(work.fused.member_status, rows), status);
    store_status(work.fused.member_status, rows, status);
  }
};

/// Gives a good member of a group that failed the group's reason, and completes the weights.
struct Settle : ScalarStep {
  template <class Lane, class Dim, class Real>
  static FUSEGRAD_KERNEL void run(const Work<Real>& work, Index member, Index /*count*/) {
    const Index group = work.groups.group_of[member];
    Status& status = work.fused.member_status[member];
    if (status == Status::ok) status = work.fused.status[group];
    if (work.rule != Rule::intersection) return;
    if (status != Status::ok) {
      work.fused.weight[member] = 0;
    } else if (!work.optimal_weights()) {
      work.fused.weight[member] = 1.0 / work.fused.count[group];
    }
  }
};

}  // namespace fusegrad::kernels
