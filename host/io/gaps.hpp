#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "fusegrad/messages.hpp"

namespace fusegrad::host {

/// Makes each variance of 0 infinite.
inline void take_zeros_as_unmeasured(std::span<double> cov, std::size_t dim) {
  for (std::size_t at = 0; at < cov.size(); at += dim + 1) {
    if (cov[at] == 0) cov[at] = INFINITY;
  }
}

/// The values of a row that could not be read. They are no fault on an axis that is unmeasured, or not kept.
class Gaps {
 public:
  /// `kept` has a flag for each axis, or is empty if all are kept.
  void keep_only(std::vector<bool> kept) { kept_ = std::move(kept); }

  void clear() { gaps_.clear(); }

  /// Notes a gap at (i, j), where a mean has i = j. Returns NaN, to stand in for the value.
  double add(std::size_t i, std::size_t j, std::string cause) {
    gaps_.push_back({i, j, std::move(cause)});
    return NAN;
  }

  /// The cause of the first that matters, or else null. An unmeasured axis with a gap is filled with zeros.
  const std::string* close(Estimate& estimate) const {
    const std::size_t dim = estimate.mean.size();
    const auto is_unmeasured = [&](std::size_t axis) {
      return !estimate.cov.empty() && estimate.cov[axis * (dim + 1)] == INFINITY;
    };
    const auto matters = [&](std::size_t axis) {
      return (axis >= kept_.size() || kept_[axis]) && !is_unmeasured(axis);
    };
    for (const Gap& gap : gaps_) {
      if (matters(gap.i) && matters(gap.j)) return &gap.cause;
      if (gap.i == gap.j && is_unmeasured(gap.i)) estimate.mean[gap.i] = 0;
      if (gap.i != gap.j) estimate.cov[gap.i * dim + gap.j] = estimate.cov[gap.j * dim + gap.i] = 0;
    }
    return nullptr;
  }

 private:
  struct Gap {
    std::size_t i;
    std::size_t j;
    std::string cause;
  };

  std::vector<bool> kept_;
  std::vector<Gap> gaps_;
};

}  // namespace fusegrad::host
