/// Puts a group's angles on one turn before it is fused, and wraps the result afterwards.
#pragma once

#include <cmath>
#include <cstddef>

#include "kernels/linalg/angles.hpp"
#include "kernels/steps/members.hpp"

namespace fusegrad::kernels {

/// Fills `unwrapped`, with each angle within π of the circular mean of those that count.
struct Unwrap {
  static constexpr LaneKind kLanes = LaneKind::scalar;
  static constexpr bool kFixedSizes = false;

  template <class Lane, class Dim, class Real>
  static FUSEGRAD_KERNEL void run(const Work<Real>& work, Index group, Index /*count*/) {
    const std::size_t dim = work.dim;
    for (std::size_t axis = 0; axis < dim; ++axis) {
      const bool is_angle = work.screen.is_angle[axis] != 0;
      const double centre = is_angle ? circular_mean(work, group, axis) : 0;
      for (const Index member : MembersOf(work.groups, group)) {
        const double value = work.members.mean[member * dim + axis];
        work.unwrapped[member * dim + axis] = is_angle ? value - whole_turns(value - centre) : value;
      }
    }
  }

 private:
  template <class Real>
  static FUSEGRAD_KERNEL double circular_mean(const Work<Real>& work, Index group, std::size_t axis) {
    const std::size_t dim = work.dim;
    double sines = 0;
    double cosines = 0;
    for (const Index member : MembersOf(work.groups, group)) {
      const bool measured = work.members.cov[(member * dim + axis) * dim + axis] < kUnmeasuredVariance<Real>;
      if (work.fused.member_status[member] != Status::ok || !measured) continue;
      sines += std::sin(work.members.mean[member * dim + axis]);
      cosines += std::cos(work.members.mean[member * dim + axis]);
    }
    return std::atan2(sines, cosines);
  }
};

/// Wraps the fused angles. The members' go round with them, so that residuals stay as they were.
struct Wrap {
  static constexpr LaneKind kLanes = LaneKind::scalar;
  static constexpr bool kFixedSizes = false;

  template <class Lane, class Dim, class Real>
  static FUSEGRAD_KERNEL void run(const Work<Real>& work, Index group, Index /*count*/) {
    const std::size_t dim = work.dim;
    for (std::size_t axis = 0; axis < dim; ++axis) {
      if (work.screen.is_angle[axis] == 0 || work.fused.status[group] != Status::ok) continue;
      const double turns = whole_turns(work.fused.mean[group * dim + axis]);
      work.fused.mean[group * dim + axis] -= turns;
      for (const Index member : MembersOf(work.groups, group)) work.unwrapped[member * dim + axis] -= turns;
    }
  }
};

}  // namespace fusegrad::kernels
