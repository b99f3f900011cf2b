#include "engine/backends/fold_plan.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <utility>

namespace fusegrad::engine {
namespace {

using kernels::Run;

/// Neighbouring lanes then end together. The sort is stable, which keeps reads close to input order.
std::vector<Run> longest_first(std::vector<Run> runs) {
  if (std::ranges::is_sorted(runs, std::greater{}, &Run::length)) return runs;
  std::array<std::size_t, FoldPlan::kLongestRun + 1> next{};
  for (const Run& run : runs) ++next[run.length];
  std::exclusive_scan(next.rbegin(), next.rend(), next.rbegin(), std::size_t{0});
  std::vector<Run> sorted(runs.size());
  for (const Run& run : runs) sorted[next[run.length]++] = run;
  return sorted;
}

}  // namespace

FoldPlan::FoldPlan(std::span<const Index> offsets) {
  std::vector<Run> groups(offsets.size() - 1);
  for (Index group = 0; std::cmp_less(group, groups.size()); ++group) {
    groups[group] = {.first = offsets[group], .length = offsets[group + 1] - offsets[group], .output = group};
  }
  const auto is_long = [](const Run& group) { return group.length > kLongestRun; };
  for (bool reads_members = true; !groups.empty(); reads_members = false) {
    std::vector<Run> parts;
    std::vector<Run> next_level;
    for (const Run& group : groups) {
      if (!is_long(group)) continue;
      const Index first_summary = summary_count_;
      for (Index left = group.length; left > 0; left -= kLongestRun) {
        parts.push_back({.first = group.first + (group.length - left),
                         .length = std::min(left, kLongestRun),
                         .output = summary_count_++});
      }
      next_level.push_back(
          {.first = first_summary, .length = summary_count_ - first_summary, .output = group.output});
    }
    std::erase_if(groups, is_long);
    stages_.push_back(
        {.runs = longest_first(std::move(groups)), .reads_members = reads_members, .writes_groups = true});
    stages_.push_back(
        {.runs = longest_first(std::move(parts)), .reads_members = reads_members, .writes_groups = false});
    groups = std::move(next_level);
  }
}

std::vector<kernels::Pass> FoldPlan::passes(Workspace& workspace) const {
  std::vector<kernels::Pass> passes;
  for (const Stage& stage : stages_) {
    if (stage.runs.empty()) continue;
    passes.push_back({.runs = workspace.input<Run>(stage.runs),
                      .run_count = static_cast<Index>(stage.runs.size()),
                      .reads_members = stage.reads_members,
                      .writes_groups = stage.writes_groups,
                      .room = nullptr});
  }
  return passes;
}

}  // namespace fusegrad::engine
