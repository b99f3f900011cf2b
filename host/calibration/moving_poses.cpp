#include "host/calibration/moving_poses.hpp"

#include <cmath>
#include <utility>

namespace fusegrad::host {

MovingPoses::MovingPoses(const PoseTable* table, const Sample& sample)
    : pose(sample.pose.values()),
      cov(sample.pose_cov.values()),
      table_(table),
      sample_(sample),
      delay_(table != nullptr ? sample.size() : 0, NAN),
      tangents_(delay_.size()) {}

void MovingPoses::move(const std::vector<double>& delays, bool along_tangents) {
  const std::size_t size = sample_.pose_size();
  for (std::size_t i = 0; i < tangents_.size(); ++i) {
    if (!std::isnan(sample_.pose[i][0])) continue;
    const double delay = delays[sample_.sender[i]];
    const double time = sample_.time[i] - delay;
    const double rounded_delay = sample_.time[i] - time;  // Seconds since 1970 resolve only 0.2 µs.
    if (rounded_delay != delay_[i] && (!along_tangents || std::isnan(delay_[i]))) {
      if (auto sample = table_->at(sample_.sender[i], time)) {
        tangents_[i] = std::move(*sample);
        delay_[i] = rounded_delay;
      }
    }
    const auto& [values, rates] = tangents_[i];
    for (std::size_t k = 0; k < values.size(); ++k)
      (k < size ? pose[i * size + k] : cov[i * size * size + k - size]) =
          values[k] + rates[k] * (delay_[i] - delay);
  }
}

double MovingPoses::grad_delay(std::size_t message, const std::vector<double>& grad_pose,
                               const std::vector<double>& grad_cov) const {
  if (table_ == nullptr) return 0;
  const std::size_t size = sample_.pose_size();
  const std::vector<double>& rates = tangents_[message].rates;
  double gradient = 0;
  for (std::size_t k = 0; k < rates.size(); ++k)
    gradient -=
        rates[k] * (k < size ? grad_pose[message * size + k] : grad_cov[message * size * size + k - size]);
  return gradient;
}

}  // namespace fusegrad::host
