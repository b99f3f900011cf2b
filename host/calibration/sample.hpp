#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "fusegrad/batches.hpp"
#include "fusegrad/runtime.hpp"

namespace fusegrad::host {

/// The messages that a calibration fits, on the axes that are kept and with their variances raised. Their
/// `object` is the caller's group. A message that takes its pose from the table has a pose of NaN.
struct Sample : MessageBatch {
  static Sample read(const Runtime& runtime, const Operation& settings, const ArrayViews& inputs);

  /// Returns some of the messages, in new groups.
  [[nodiscard]] Sample subset(std::span<const Index> rows, std::vector<Index> groups) const;

  /// Whether every message has one.
  [[nodiscard]] bool has_times() const;
  [[nodiscard]] std::size_t dim() const { return mean.width(); }
  [[nodiscard]] std::size_t pose_size() const { return pose.width(); }

  std::vector<Index> row;      ///< Each message's position among the caller's
  std::vector<Index> group;    ///< From 0 without gaps. Under a motion, a group is a segment of a track.
  std::vector<Status> status;  ///< Each message's own fault
  std::vector<double> doubt;   ///< The factor by which the white part of each covariance is widened
  std::vector<double> sighting_error;  ///< The input of that name, or empty

  /// A prior for each group, or none.
  struct Starts {
    std::vector<double> mean;
    std::vector<double> cov;
    std::size_t dim = 0;
  } starts;
};

/// Takes out each row whose key no other has. A message that is alone in its group is no evidence.
void drop_loners(std::vector<Index>& rows, std::vector<std::int64_t>& keys);

}  // namespace fusegrad::host
