#pragma once

#include <limits>

#include "kernels/linalg/rows.hpp"
#include "kernels/patterns/fold/pass.hpp"

namespace fusegrad::kernels {

/// Run number `item` of a pass. Its length is negative if there is no such run.
///
/// Where runs are not listed, an item is a group at level 0, and otherwise a place among the summaries that
/// the pass writes or finishes. The tree is the one that `FoldPlan` lists.
FUSEGRAD_KERNEL Run find_run(const Groups& groups, const Pass& pass, Index item) {
  if (pass.runs != nullptr) return pass.runs[item];
  const int level = pass.level;
  const int item_level = pass.writes_groups ? level : level + 1;
  const Index group =
      item_level == 0 ? item : groups.group_of[groups.member_at(((item + 1) << (3 * item_level)) - 1)];
  const Index start = groups.offsets[group];
  const Index size = groups.offsets[group + 1] - start;
  if (size < pass.shortest) return {.first = 0, .length = -1, .output = 0};
  const Index first = pass.first_input + place_at(level, start);
  const Index length = length_at(level, size);
  const Index part = item - place_at(item_level, start);
  if (pass.writes_groups) {
    const bool ends_here = length <= pass.longest && (level == 0 || (part == 0 && length > 1));
    return {.first = first, .length = ends_here ? length : -1, .output = group};
  }
  if (length <= kLongestRun || part >= length_at(level + 1, size))
    return {.first = 0, .length = -1, .output = 0};
  const Index first_output = level == 0 ? 0 : pass.first_input + place_at(level, groups.member_count);
  return {.first = first + part * kLongestRun,
          .length = min(length - part * kLongestRun, Index{kLongestRun}),
          .output = first_output + item};
}

/// The runs from `first` on, one in each lane. Lane 0 has the longest.
template <class Lane>
class RunTile {
 public:
  FUSEGRAD_NOINLINE RunTile(const Groups& groups, const Pass& pass, Index first) {
    FUSEGRAD_EACH(lane, kWidth<Lane>) {
      const Index item = lane < pass.run_count - first ? first + lane : first;
      const Run run = kWidth<Lane> > 1 ? pass.runs[item] : find_run(groups, pass, item);
      if (lane == 0) steps_ = run.length;
      first_[lane] = run.length > 0 || lane == 0 ? run.first : first_[0];
      last_step_[lane] = max(run.length, 1) - 1;
      shortest_ = min(shortest_, run.length);
      outputs_[lane] = run.output;
      Lanes<Lane>::set(lengths_, lane, static_cast<RealOf<Lane>>(run.length));
    }
  }

  [[nodiscard]] FUSEGRAD_KERNEL Index first() const { return first_[0]; }
  [[nodiscard]] FUSEGRAD_KERNEL Index shortest() const { return shortest_; }
  [[nodiscard]] FUSEGRAD_KERNEL Index steps() const { return steps_; }
  [[nodiscard]] FUSEGRAD_KERNEL bool are_of_one_length() const { return shortest_ == steps_; }
  [[nodiscard]] FUSEGRAD_KERNEL const Rows<Lane>& outputs() const { return outputs_; }
  [[nodiscard]] FUSEGRAD_KERNEL Mask<Lane> ended(Index step) const {
    return lengths_ <= constant<Lane>(step);
  }

  /// Where each lane is at this step. One whose run has ended stays at its last input.
  [[nodiscard]] FUSEGRAD_KERNEL Rows<Lane> inputs(Index step) const {
    Rows<Lane> rows;
    if (step < shortest_) {
      FUSEGRAD_EACH(lane, kWidth<Lane>) rows[lane] = first_[lane] + step;
    } else {
      FUSEGRAD_EACH(lane, kWidth<Lane>) rows[lane] = first_[lane] + min(step, last_step_[lane]);
    }
    return rows;
  }

 private:
  Rows<Lane> first_;
  Rows<Lane> last_step_;
  Rows<Lane> outputs_;
  Index steps_ = 0;
  Index shortest_ = std::numeric_limits<Index>::max();
  Lane lengths_{};
};

}  // namespace fusegrad::kernels
