/// Puts a group's angles on one turn before it is fused.
#pragma once

#include <cmath>
#include <cstddef>

#include "kernels/linalg/angles.hpp"
#include "kernels/patterns/fold/members.hpp"

namespace fusegrad::kernels {

/// How much an angle counts towards its group's circular mean.
enum class AngleWeights : std::uint8_t {
  equal,
  information,  ///< 1/σ², so that vague headings cannot put the cut between precise ones
  tempered,     ///< 1/(σ² + 0.01), so that ahead of the gate one overconfident outlier cannot either
};

constexpr double angle_weight(AngleWeights weights, double variance) {
  if (weights == AngleWeights::equal) return 1;
  return 1 / (variance + (weights == AngleWeights::tempered ? 0.01 : 0));
}

/// Gives the sine and cosine of each angle, times its weight in that mean.
template <class Real>
struct Directions {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  Members<Real> members;
  std::size_t dim;
  const std::uint8_t* is_angle;
  AngleWeights weights;
  const double* member_weight;  ///< A further factor. May be null.
  double* directions;           ///< [N, d, 2]

  FUSEGRAD_KERNEL void operator()(Index member) const {
    for (std::size_t axis = 0; axis < dim; ++axis) {
      const std::size_t at = member * dim + axis;
      const Real variance = members.rows.cov[at * dim + axis];
      const bool counts =
          is_angle[axis] != 0 && members.status[member] == Status::ok && variance < kUnmeasuredVariance<Real>;
      const double weight =
          angle_weight(weights, variance) * (member_weight != nullptr ? member_weight[member] : 1);
      directions[2 * at] = counts ? weight * std::sin(members.rows.mean[at]) : 0;
      directions[2 * at + 1] = counts ? weight * std::cos(members.rows.mean[at]) : 0;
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
