#pragma once

#include <cstddef>
#include <vector>

#include "fusegrad/poses.hpp"
#include "host/calibration/sample.hpp"

namespace fusegrad::host {

/// Each message's pose as its sender's delay changes.
///
/// A table of poses ends, and has a corner at each row, and a search can get stuck on either. So each message
/// keeps the tangent from the last time at which the table had its pose, and follows that where the table is
/// not asked or has none.
class MovingPoses {
 public:
  /// The table may be null.
  MovingPoses(const PoseTable* table, const Sample& sample);

  /// `delays` has one for each sender. A message that has never had a pose has NaN.
  void move(const std::vector<double>& delays, bool along_tangents);

  /// From a loss's gradients at the poses to that at one message's delay.
  [[nodiscard]] double grad_delay(std::size_t message, const std::vector<double>& grad_pose,
                                  const std::vector<double>& grad_cov) const;

  std::vector<double> pose;
  std::vector<double> cov;

 private:
  const PoseTable* table_;
  const Sample& sample_;
  std::vector<double> delay_;  ///< At which each tangent touches
  std::vector<PoseTable::Sample> tangents_;
};

}  // namespace fusegrad::host
