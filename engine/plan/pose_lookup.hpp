#pragma once

#include <span>
#include <vector>

#include "fusegrad/operation.hpp"

namespace fusegrad::engine {

/// Turns a call with a table of poses into one with a pose for each message, at its corrected time. A message
/// that has a pose of its own, which is not NaN, keeps it. The arrays must be on the host.
class PoseLookup {
 public:
  /// Unless it `reads` the arrays, only their shapes are filled in.
  PoseLookup(const PoseTable& table, ArrayViews arrays, bool reads);

  [[nodiscard]] const ArrayViews& arrays() const { return arrays_; }

  /// After the run: marks the messages that have no pose, and adds the pose's change with time to the
  /// gradients at the times and the delays.
  void finish() const;

 private:
  template <class Real>
  void add_time_gradients() const;
  void fill_poses(std::span<const double> time, std::span<const double> own);
  void want_pose_gradients();
  void look_up(std::size_t message, double time);

  const PoseTable& table_;
  ArrayViews arrays_;
  std::size_t count_;
  std::size_t width_;  ///< The numbers of a pose and its covariance in the table
  std::vector<double> pose_;
  std::vector<double> cov_;
  std::vector<float> narrow_cov_;
  std::vector<double> rates_;
  std::vector<std::size_t> unposed_;
  std::vector<std::byte> gradients_;
};

}  // namespace fusegrad::engine
