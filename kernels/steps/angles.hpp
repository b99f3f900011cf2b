/// Puts a group's angles on one turn before it is fused, and wraps the result afterwards.
#pragma once

#include <cmath>
#include <cstddef>

#include "kernels/linalg/angles.hpp"
#include "kernels/steps/screen.hpp"
#include "kernels/work.hpp"

namespace fusegrad::kernels {

/// A member's `terms`: the sine and cosine of each angle that counts towards its group's circular mean.
struct Directions : ScalarStep {
  template <class Lane, class Dim, class Real>
  static FUSEGRAD_KERNEL void run(const Work<Real>& work, std::size_t member, Index /*count*/) {
    const std::size_t dim = work.dim;
    for (std::size_t axis = 0; axis < dim; ++axis) {
      const std::size_t at = member * dim + axis;
      const bool counts = work.screen.is_angle[axis] != 0 && work.fused.member_status[member] == Status::ok &&
                          work.members.cov[at * dim + axis] < kUnmeasuredVariance<Real>;
      work.terms[2 * at] = counts ? std::sin(work.members.mean[at]) : 0;
      work.terms[2 * at + 1] = counts ? std::cos(work.members.mean[at]) : 0;
    }
  }
};

/// Fills a member's row of `unwrapped`, with each angle within π of that mean.
struct Unwrap : ScalarStep {
  template <class Lane, class Dim, class Real>
  static FUSEGRAD_KERNEL void run(const Work<Real>& work, std::size_t member, Index /*count*/) {
    const std::size_t dim = work.dim;
    const double* sums = work.totals + 2 * dim * work.groups.group_of[member];
    for (std::size_t axis = 0; axis < dim; ++axis) {
      double value = work.members.mean[member * dim + axis];
      if (work.screen.is_angle[axis] != 0)
        value -= whole_turns(value - std::atan2(sums[2 * axis], sums[2 * axis + 1]));
      work.unwrapped[member * dim + axis] = value;
    }
  }
};

/// Wraps the fused angles. First the members' go round with them, so that residuals stay as they were.
template <bool Members>
struct Wrap : ScalarStep {
  template <class Lane, class Dim, class Real>
  static FUSEGRAD_KERNEL void run(const Work<Real>& work, std::size_t item, Index /*count*/) {
    const std::size_t dim = work.dim;
    const std::size_t group = Members ? work.groups.group_of[item] : item;
    double* means = Members ? work.unwrapped : work.fused.mean;
    for (std::size_t axis = 0; axis < dim; ++axis) {
      if (work.screen.is_angle[axis] == 0 || work.fused.status[group] != Status::ok) continue;
      means[item * dim + axis] -= whole_turns(work.fused.mean[group * dim + axis]);
    }
  }
};

}  // namespace fusegrad::kernels
