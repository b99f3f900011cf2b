#pragma once

#include <compare>
#include <vector>

namespace fusegrad {

/// How to take what real sensors send. By default estimates are used as they are.
struct Sensors {
  /// Keeps only these axes of each estimate, and numbers them from 0. Targets, `angles` and all results
  /// use the new numbers.
  std::vector<int> axes{};

  /// Axes in radians. An error against a target is wrapped into (−π, π]. A group's angles are unwrapped to
  /// within π of their circular mean before its rule runs, and the fused angle is wrapped.
  std::vector<int> angles{};

  /// A probability, or 0 for no gate. Let q be a squared Mahalanobis distance, and the limit the χ²
  /// quantile for d degrees of freedom. Against a target, an estimate with q above the limit is `gated`.
  /// In a group, so is the member with the largest q against the `information` fusion of the others,
  /// again and again, while that is above the limit and more than two are left.
  double gate = 0;

  /// Raises the variances of each estimate that are from 0 up to this. A negative one stays a fault.
  double min_variance = 0;

  /// Throws `std::invalid_argument` for settings that fit no estimate.
  void check() const;

  /// Whether an estimate of this dimension has every axis that is named here.
  [[nodiscard]] bool fits(int dim) const;

  /// The dimension of the results, for estimates of this one.
  [[nodiscard]] int kept_dim(int dim) const { return axes.empty() ? dim : static_cast<int>(axes.size()); }

  auto operator<=>(const Sensors&) const = default;
};

}  // namespace fusegrad
