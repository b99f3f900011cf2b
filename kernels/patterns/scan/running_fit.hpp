/// How well a track's recent messages fit it.
#pragma once

#include <cmath>
#include <numbers>

#include "kernels/scan_job.hpp"

namespace fusegrad::kernels {

/// About so many messages count as recent.
inline constexpr double kRecentMessages = 64;

/// Counts the recent messages that were far out. A few are outliers. Where they are many, the stated noise is
/// too small, or the senders cannot all be right, and their typical NIS says by what factor.
///
/// The factor is a whole power of √2. So it has no gradient, and a result's gradient is exact without one.
template <class Lane>
struct RunningFit {
  Lane count{};
  Lane far{};                          ///< The count of messages past the 0.95 quantile
  Lane evidence{};                     ///< `far`, but with four for a message past the 0.999 quantile
  Lane logs{};                         ///< Σ log(NIS / axes) of the far ones
  Lane factor = constant<Lane>(1);     ///< Widens the covariances that are shown
  Lane tolerance = constant<Lane>(1);  ///< Widens the quantile of the outliers, once most messages are far

  FUSEGRAD_KERNEL void each_field(auto& cursor) { cursor(count, far, evidence, logs, factor, tolerance); }

  FUSEGRAD_KERNEL void forget(Mask<Lane> lanes) {
    count = select(lanes, Lane{}, count);
    far = select(lanes, Lane{}, far);
    evidence = select(lanes, Lane{}, evidence);
    logs = select(lanes, Lane{}, logs);
    factor = select(lanes, constant<Lane>(1), factor);
    tolerance = select(lanes, constant<Lane>(1), tolerance);
  }

  FUSEGRAD_KERNEL void add(Mask<Lane> lanes, Lane nis, Lane axes, const Quantiles<Lane>& limits) {
    const Lane one = constant<Lane>(1);
    const Lane kept = select(lanes, constant<Lane>(1 - 1 / kRecentMessages), one);
    const Mask<Lane> is_far = lanes && nis > limits.far;
    count = kept * count + select(lanes, one, Lane{});
    far *= kept;
    evidence *= kept;
    logs *= kept;
    if (any(is_far)) {
      far += select(is_far, one, Lane{});
      evidence += select(is_far, select(nis > limits.outlier, constant<Lane>(4), one), Lane{});
      logs += log(select(is_far, nis / axes, one));
    }
    factor = tolerance = one;
    const Mask<Lane> misfits =
        far > constant<Lane>(kMany) * count && evidence > constant<Lane>(kBeyondChance);
    if (any(misfits)) [[unlikely]]
      widen(misfits);
  }

 private:
  static constexpr double kMany = 0.4;
  static constexpr double kMost = 0.6;
  static constexpr double kBeyondChance = 11;  ///< An honest track gets there about once in 300,000.
  /// The mean of a χ² over the share and the geometric mean of its far part, to about a quarter
  static constexpr double kToMean = 1.8;

  FUSEGRAD_KERNEL void widen(Mask<Lane> lanes) {
    const Lane typical = select(lanes, logs / far + log(constant<Lane>(kToMean) * far / count), Lane{});
    factor = map_lanes(typical, [](double logarithm) {
      return std::exp2(max(std::round(2 * logarithm / std::numbers::ln2), 0.0) / 2);
    });
    tolerance = select(far > constant<Lane>(kMost) * count, factor, tolerance);
  }
};

/// A smoothed state rests on the messages after it, so it takes the largest factor among the next ones.
template <class Lane>
class LaterWidening {
 public:
  /// Goes one message back, to one that has this factor.
  FUSEGRAD_KERNEL Lane before(Lane own) {
    const Mask<Lane> is_new = own >= factor_ || age_ >= constant<Lane>(kRecentMessages);
    age_ = select(is_new, Lane{}, age_ + 1);
    return factor_ = select(is_new, own, factor_);
  }

 private:
  Lane factor_{};
  Lane age_{};
};

}  // namespace fusegrad::kernels
