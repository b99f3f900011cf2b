/// Puts a group's angles on one turn before it is fused.
#pragma once

#include <cmath>
#include <cstddef>

#include "kernels/linalg/angles.hpp"
#include "kernels/patterns/fold/members.hpp"

namespace fusegrad::kernels {

/// Gives the sine and cosine of each angle that counts towards its group's circular mean.
template <class Real>
struct Directions {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  Members<Real> members;
  std::size_t dim;
  const std::uint8_t* is_angle;
  double* directions;  ///< [N, d, 2]

  FUSEGRAD_KERNEL void operator()(Index member) const {
    for (std::size_t axis = 0; axis < dim; ++axis) {
      const std::size_t at = member * dim + axis;
      const bool counts = is_angle[axis] != 0 && members.status[member] == Status::ok &&
                          members.rows.cov[at * dim + axis] < kUnmeasuredVariance<Real>;
      directions[2 * at] = counts ? std::sin(members.rows.mean[at]) : 0;
      directions[2 * at + 1] = counts ? std::cos(members.rows.mean[at]) : 0;
    }
  }
};

/// Copies a member's mean, with each angle within π of that circular mean.
struct Unwrap {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  const double* mean;
  const Index* group_of;
  std::size_t dim;
  const std::uint8_t* is_angle;
  const double* directions;  ///< [G, d, 2]: the sums
  double* unwrapped;

  FUSEGRAD_KERNEL void operator()(Index member) const {
    const double* sums = directions + 2 * dim * group_of[member];
    for (std::size_t axis = 0; axis < dim; ++axis) {
      double value = mean[member * dim + axis];
      if (is_angle[axis] != 0) value -= whole_turns(value - std::atan2(sums[2 * axis], sums[2 * axis + 1]));
      unwrapped[member * dim + axis] = value;
    }
  }
};

}  // namespace fusegrad::kernels
