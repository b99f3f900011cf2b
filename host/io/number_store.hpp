#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "host/batch/estimate_view.hpp"

namespace fusegrad::host {

/// The numbers of many estimates, in blocks that never move. One growing array would be copied again and
/// again, and touch twice the memory.
class NumberStore {
 public:
  /// Returns where the mean now is. The covariance follows it, and then the pose's.
  const double* add(EstimateView estimate, EstimateView pose) {
    const std::size_t size = estimate.mean.size() + estimate.cov.size() + pose.mean.size() + pose.cov.size();
    if (blocks_.empty() || blocks_.back().capacity() - blocks_.back().size() < size)
      blocks_.emplace_back().reserve(std::max(size, kBlockSize));
    std::vector<double>& block = blocks_.back();
    for (const auto& part : {estimate.mean, estimate.cov, pose.mean, pose.cov})
      block.insert(block.end(), part.begin(), part.end());
    bytes_ += size * sizeof(double);
    return &block[block.size() - size];
  }

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  static constexpr std::size_t kBlockSize = 1 << 13;

  std::vector<std::vector<double>> blocks_;
  std::size_t bytes_ = 0;
};

}  // namespace fusegrad::host
