#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "fusegrad/poses.hpp"
#include "host/calibration/sample.hpp"

namespace fusegrad::host {

/// Each message's pose, or its target, as its sender's delay changes.
///
/// A table ends, and has a corner at each row, and a search can get stuck on either. So each message keeps
/// the tangent from the last time at which the table had a value for it, and follows that where the table is
/// not asked or has none.
class MovingRows {
 public:
  /// These two take a table that may be null.
  static MovingRows poses(const PoseTable* table, const Sample& sample);
  static MovingRows targets(const PoseTable* table, const Sample& sample);

  /// `delays` has one for each sender. A message that has never had a value has NaN.
  void move(const std::vector<double>& delays, bool along_tangents);

  /// Whether the table has had no value for this message.
  [[nodiscard]] bool lacks(std::size_t message) const;

  /// From a loss's gradients at the values to that at one message's delay.
  [[nodiscard]] double grad_delay(std::size_t message, const std::vector<double>& grad_mean,
                                  const std::vector<double>& grad_cov) const;

  std::vector<double> mean;
  std::vector<double> cov;

 private:
  MovingRows(const PoseTable* table, const Sample& sample, std::span<const Index> keys);

  const PoseTable* table_;
  const Sample& sample_;
  std::span<const Index> keys_;  ///< What the table knows each message by
  std::vector<bool> is_given_;   ///< Whether a message has a value of its own
  std::vector<double> delay_;    ///< At which each tangent touches
  std::vector<PoseTable::Sample> tangents_;
};

}  // namespace fusegrad::host
