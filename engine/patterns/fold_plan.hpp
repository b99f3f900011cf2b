#pragma once

#include <span>

#include "engine/memory/workspace.hpp"
#include "kernels/launch.hpp"
#include "kernels/patterns/fold/pass.hpp"

namespace fusegrad::engine {

/// Each group as one run, in the order of their numbers. They must be in the host's memory.
ScratchVector<kernels::Run> whole_groups(const kernels::Groups& groups);

/// Each of the groups in `some` as one run.
ScratchVector<kernels::Run> whole_groups(const kernels::Groups& groups, std::span<const Index> some);

/// A pass with each group of 1 to `most` members as one run. Its `longest` is that of those runs.
kernels::Pass short_groups(const kernels::Groups& groups, Index most, Workspace& workspace);

/// Each longer group as one run.
ScratchVector<kernels::Run> long_groups(const kernels::Groups& groups, Index most);

/// The members of the groups in `some`, which may point into `list`. If they are many, they come in input
/// order.
kernels::Items members_of(const kernels::Groups& groups, std::span<const Index> some,
                          ScratchVector<Index>& list);

/// Cuts groups into runs that a lane or a CUDA thread can fold.
///
/// A short group is one run. A long one is several, whose summaries are folded in the same way, level by
/// level. The shape of that tree follows from the group's size and d alone, so its sums have a fixed order,
/// their error grows with log n, and one giant group fills every lane.
class FoldPlan {
 public:
  /// Lists the runs of these whole groups, of which those with up to `most` members are short.
  FoldPlan(ScratchVector<kernels::Run> groups, Index most);

  /// Plans the tree for the groups of at least `shortest` members, whose runs a GPU's threads find for
  /// themselves.
  FoldPlan(const kernels::Groups& groups, Index shortest);

  static FoldPlan of(const kernels::Groups& groups, bool on_gpu, Index most = kernels::kLongestRun) {
    return on_gpu ? FoldPlan(groups, 0) : FoldPlan(whole_groups(groups), most);
  }

  /// To be run in order. They point into this plan.
  [[nodiscard]] const ScratchVector<kernels::Pass>& passes() const { return passes_; }

  /// How many rows of summaries the passes use.
  [[nodiscard]] Index summary_count() const { return summary_count_; }

 private:
  void add_pass(ScratchVector<kernels::Run> runs, bool reads_members, bool writes_groups);

  ScratchVector<kernels::Pass> passes_;
  ScratchVector<ScratchVector<kernels::Run>> runs_;
  Index summary_count_ = 0;
};

}  // namespace fusegrad::engine
