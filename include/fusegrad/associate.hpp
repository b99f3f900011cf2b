/// Finds which messages are about one object, for senders that share no ids. docs/association.md has the
/// method.
///
///     const fusegrad::Inputs<> seen{.mean = {means, 2}, .cov = covariances, .sender = senders};
///     const auto found = fusegrad::associate(runtime, {}, seen, 0.999);
///
/// `found.group` can then go to `fuse`.
#pragma once

#include <cstddef>
#include <limits>
#include <span>
#include <vector>

#include "fusegrad/runtime.hpp"

namespace fusegrad {

/// In place of a column or a target, for a row or an estimate that has none.
inline constexpr Index kUnmatched = -1;

/// One matching refuses more pairs that may pass the gate than this, and 32 for each estimate.
inline constexpr std::size_t kMostPairs = 4'000'000;

/// The optimal assignment of rows to columns. `cost` is row-major, and a pair that is ∞ or NaN is forbidden.
/// Returns each row's column, or `kUnmatched`.
///
/// The assignment matches as many rows as it can, and then at the least total cost. If `unmatched_cost` is
/// finite, a row may instead be left out at that cost.
std::vector<Index> assign(std::span<const double> cost, std::size_t rows, std::size_t columns,
                          double unmatched_cost = std::numeric_limits<double>::infinity());

struct Association {
  /// For each message. From `associate`, groups are numbered as they first appear, and one that was set aside
  /// is alone in its group. From `match` it is the target's row, or `kUnmatched`.
  std::vector<Index> group;
  std::vector<Status> status;
  std::vector<double> time;  ///< Under a motion, each message's scene's
};

/// A group has at most one message of each sender, and lies in one scene. `gate` is a probability, such as
/// 0.999.
///
/// The inputs are `mean`, `cov`, `sender`, any `scene`, and those of the preprocessing, all in float64 and on
/// the host. Of `settings` it reads the sensors but their gate, and the names, motion, poses and correction.
/// Under a motion, the messages are predicted to `at`, which is one time for all, or else to their scene's
/// latest.
Association associate(const Runtime& runtime, const Operation& settings, const ArrayViews& inputs,
                      double gate);

/// Matches estimates to targets that have no ids: `target_mean`, any `target_cov`, and any `target_scene`.
/// Targets with no scenes are there in every scene. Each target gets at most one estimate of each sender in a
/// scene. The rest is as above.
Association match(const Runtime& runtime, const Operation& settings, const ArrayViews& inputs, double gate);

// `associate` and `match` with the inputs by field

inline Association associate(const Runtime& runtime, const Operation& settings, const Inputs<>& inputs,
                             double gate) {
  return associate(runtime, settings, NamedInputs(inputs).arrays(), gate);
}

inline Association match(const Runtime& runtime, const Operation& settings, const Inputs<>& inputs,
                         double gate) {
  return match(runtime, settings, NamedInputs(inputs).arrays(), gate);
}

}  // namespace fusegrad
