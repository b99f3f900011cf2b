#pragma once

#include <span>
#include <vector>

#include "engine/workspace.hpp"
#include "kernels/work.hpp"

namespace fusegrad::engine {

/// Cuts groups into runs that a lane or a CUDA thread can fold.
///
/// A group of up to `kLongestRun` members is one run. A larger one is several, whose summaries are
/// folded in the same way, level by level. The shape of that tree follows from the group's size alone,
/// so its sums have a fixed order, their error grows with log n, and one giant group fills every lane.
class FoldPlan {
 public:
  static constexpr Index kLongestRun = 16;

  /// `offsets` is a host copy of `Groups::offsets`.
  explicit FoldPlan(std::span<const Index> offsets);

  /// The passes, to be run in order. They point into this plan or into the workspace.
  [[nodiscard]] std::vector<kernels::Pass> passes(Workspace& workspace) const;

  /// How many rows of summaries the passes use.
  [[nodiscard]] Index summary_count() const { return summary_count_; }

 private:
  struct Stage {
    std::vector<kernels::Run> runs;
    bool reads_members;
    bool writes_groups;
  };

  std::vector<Stage> stages_;
  Index summary_count_ = 0;
};

}  // namespace fusegrad::engine
