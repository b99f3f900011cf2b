#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "fusegrad/runtime.hpp"

namespace fusegrad::host {

/// The messages of a calibration, on the axes that are kept and with their variances raised.
struct Sightings {
  static Sightings read(const Runtime& runtime, const Operation& settings, const ArrayViews& inputs);

  /// Some of them, in new groups.
  [[nodiscard]] Sightings subset(std::span<const Index> rows, std::vector<Index> groups) const;

  [[nodiscard]] std::size_t size() const { return sender.size(); }

  std::size_t dim = 0;
  std::size_t pose_size = 0;
  std::vector<Index> row;  ///< Among the caller's
  std::vector<Index> sender;
  std::vector<Index> object;   ///< The caller's group
  std::vector<Index> group;    ///< From 0 without gaps. Under a motion, it is a segment of a track.
  std::vector<Status> status;  ///< Each one's own fault
  std::vector<double> mean;
  std::vector<double> cov;
  std::vector<double> time;  ///< Empty if they have none, as are the next two
  std::vector<double> pose;  ///< NaN for one that takes its pose from the table
  std::vector<double> pose_cov;
};

/// Numbers from 0 without gaps, in the order of the keys.
std::vector<Index> ranks_of(const std::vector<std::int64_t>& keys);

}  // namespace fusegrad::host
