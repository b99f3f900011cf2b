#include "host/calibration/moving_rows.hpp"

#include <cmath>
#include <utility>

namespace fusegrad::host {

MovingRows::MovingRows(const PoseTable* table, const Sample& sample, std::span<const Index> keys)
    : table_(table),
      sample_(sample),
      keys_(keys),
      is_given_(table != nullptr ? sample.size() : 0),
      delay_(is_given_.size(), NAN),
      tangents_(is_given_.size()) {}

MovingRows MovingRows::poses(const PoseTable* table, const Sample& sample) {
  MovingRows rows(table, sample, sample.sender);
  rows.mean = sample.pose.values();
  rows.cov = sample.pose_cov.values();
  for (std::size_t i = 0; i < rows.is_given_.size(); ++i) rows.is_given_[i] = !std::isnan(sample.pose[i][0]);
  return rows;
}

MovingRows MovingRows::targets(const PoseTable* table, const Sample& sample) {
  MovingRows rows(table, sample, sample.object);
  if (table == nullptr) return rows;
  rows.mean.assign(sample.size() * table->size(), NAN);
  rows.cov.resize(table->has_cov() ? rows.mean.size() * table->size() : 0);
  return rows;
}

void MovingRows::move(const std::vector<double>& delays, bool along_tangents) {
  for (std::size_t i = 0; i < tangents_.size(); ++i) {
    if (is_given_[i]) continue;
    const double delay = delays[sample_.sender[i]];
    const double time = sample_.time[i] - delay;
    const double rounded_delay = sample_.time[i] - time;  // Seconds since 1970 resolve only 0.2 µs.
    if (rounded_delay != delay_[i] && (!along_tangents || std::isnan(delay_[i]))) {
      if (auto sample = table_->at(keys_[i], time)) {
        tangents_[i] = std::move(*sample);
        delay_[i] = rounded_delay;
      }
    }
    const std::size_t size = table_->size();
    const auto& [values, rates] = tangents_[i];
    for (std::size_t k = 0; k < values.size(); ++k)
      (k < size ? mean[i * size + k] : cov[i * size * size + k - size]) =
          values[k] + rates[k] * (delay_[i] - delay);
  }
}

bool MovingRows::lacks(std::size_t message) const {
  return table_ != nullptr && std::isnan(mean[message * table_->size()]) &&
         std::isfinite(sample_.time[message]);
}

double MovingRows::grad_delay(std::size_t message, const std::vector<double>& grad_mean,
                              const std::vector<double>& grad_cov) const {
  if (table_ == nullptr) return 0;
  const std::size_t size = table_->size();
  const std::vector<double>& rates = tangents_[message].rates;
  double gradient = 0;
  for (std::size_t k = 0; k < rates.size(); ++k)
    gradient -=
        rates[k] * (k < size ? grad_mean[message * size + k] : grad_cov[message * size * size + k - size]);
  return gradient;
}

}  // namespace fusegrad::host
