#include "engine/patterns/fold_plan.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <numeric>
#include <utility>

namespace fusegrad::engine {

using kernels::kLongestRun;
using kernels::Run;

namespace {

Run run_of(const kernels::Groups& groups, Index group) {
  const Index first = groups.offsets[group];
  return {.first = first, .length = groups.offsets[group + 1] - first, .output = group};
}

/// Sorts runs of up to `kMostInShortGroup`, so that neighbouring lanes end together. It sorts only within
/// windows of whole tiles, which keeps reads close to input order.
void put_longest_first(std::span<Run> runs) {
  constexpr std::size_t kWindow = 1024;
  for (; runs.size() > 1; runs = runs.subspan(std::min(kWindow, runs.size()))) {
    const std::span window = runs.first(std::min(kWindow, runs.size()));
    if (std::ranges::is_sorted(window, std::greater{}, &Run::length)) continue;
    std::array<Index, kernels::kMostInShortGroup + 1> next{};
    for (const Run& run : window) ++next[run.length];
    std::exclusive_scan(next.rbegin(), next.rend(), next.rbegin(), 0);
    std::array<Run, kWindow> sorted;
    for (const Run& run : window) sorted[next[run.length]++] = run;
    std::copy_n(sorted.begin(), window.size(), window.begin());
  }
}

}  // namespace

ScratchVector<Run> whole_groups(const kernels::Groups& groups) {
  ScratchVector<Run> runs(groups.count);
  for (Index group = 0; group < groups.count; ++group) runs[group] = run_of(groups, group);
  return runs;
}

ScratchVector<Run> whole_groups(const kernels::Groups& groups, std::span<const Index> some) {
  ScratchVector<Run> runs;
  runs.reserve(some.size());
  for (const Index group : some) runs.push_back(run_of(groups, group));
  return runs;
}

kernels::Pass short_groups(const kernels::Groups& groups, Index most, Workspace& workspace) {
  auto* runs = workspace.scratch<Run>(groups.count);
  Index count = 0;
  Index longest = 0;
  for (Index group = 0; group < groups.count; ++group) {
    const Run run = run_of(groups, group);
    if (run.length == 0 || run.length > most) continue;
    runs[count++] = run;
    longest = std::max(longest, run.length);
  }
  put_longest_first(std::span(runs, count));
  return {.runs = runs, .run_count = count, .longest = longest};
}

ScratchVector<Run> long_groups(const kernels::Groups& groups, Index most) {
  ScratchVector<Run> runs;
  for (Index group = 0; group < groups.count; ++group) {
    if (const Run run = run_of(groups, group); run.length > most) runs.push_back(run);
  }
  return runs;
}

kernels::Items members_of(const kernels::Groups& groups, std::span<const Index> some,
                          ScratchVector<Index>& list) {
  // Going through all the numbers takes as long as fetching about one member in so many from a random place.
  constexpr Index kFewestShare = 32;
  Index count = 0;
  for (const Index group : some) count += run_of(groups, group).length;
  if (count == 0 || count == groups.member_count) return {count};
  list.resize(count);
  Index* next = list.data();
  if (groups.order == nullptr || count <= groups.member_count / kFewestShare) {
    for (const Index group : some) {
      for (Index at = groups.offsets[group]; at < groups.offsets[group + 1]; ++at)
        *next++ = groups.member_at(at);
    }
    return {count, list.data()};
  }
  ScratchVector<std::uint8_t> is_listed(groups.count);
  for (const Index group : some) is_listed[group] = 1;
  for (Index member = 0; next != list.data() + count; ++member) {
    *next = member;
    next += is_listed[groups.group_of[member]];
  }
  return {count, list.data()};
}

FoldPlan::FoldPlan(ScratchVector<Run> groups, Index most) {
  const auto is_long = [&most](const Run& group) { return group.length > most; };
  for (bool reads_members = true; !groups.empty(); reads_members = false, most = kLongestRun) {
    ScratchVector<Run> parts;
    ScratchVector<Run> next_level;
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
    add_pass(std::move(groups), reads_members, true);
    add_pass(std::move(parts), reads_members, false);
    groups = std::move(next_level);
  }
}

void FoldPlan::add_pass(ScratchVector<Run> runs, bool reads_members, bool writes_groups) {
  if (runs.empty()) return;
  put_longest_first(runs);
  const ScratchVector<Run>& kept = runs_.emplace_back(std::move(runs));
  passes_.push_back({.runs = kept.data(),
                     .run_count = static_cast<Index>(kept.size()),
                     .reads_members = reads_members,
                     .writes_groups = writes_groups});
}

FoldPlan::FoldPlan(const kernels::Groups& groups, Index shortest) {
  kernels::Pass pass{.run_count = groups.count, .shortest = shortest};
  if (shortest <= kLongestRun) passes_.push_back(pass);
  while (kernels::length_at(pass.level, groups.most_members()) > kLongestRun) {
    pass.run_count = kernels::place_at(pass.level + 1, groups.member_count);
    pass.writes_groups = false;
    passes_.push_back(pass);
    pass = {.run_count = pass.run_count,
            .reads_members = false,
            .level = pass.level + 1,
            .shortest = shortest,
            .first_input = summary_count_};
    passes_.push_back(pass);
    summary_count_ += pass.run_count;
  }
}

}  // namespace fusegrad::engine
