#include "engine/patterns/scatter.hpp"

#include <array>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <span>

namespace fusegrad::engine {
namespace {

/// A thread's share has at least so many groups, so that a tile seldom has two members of one.
constexpr Index kFewestGroups = 1 << 9;

/// In smaller groups, the rows would take more memory than the members.
constexpr std::size_t kLeastMeanSize = 3;

/// Among larger groups, too many are long, and would be folded twice.
constexpr std::size_t kMostMeanSize = 110;

/// Whether most members have no neighbour whose group is theirs or near it. Otherwise gathering a tile of
/// groups uses whole cache lines, as it does when each sender lists the objects in one order.
bool lie_far_apart(std::span<const Index> group_of) {
  constexpr std::size_t kSamples = 64;
  constexpr Index kNear = 8;
  std::size_t near = 0;
  for (std::size_t sample = 0; sample < kSamples; ++sample) {
    const std::span some = group_of.subspan(group_of.size() / kSamples * sample, 1 + kNear);
    const auto is_near = [&](Index other) { return std::abs(other - some[0]) < kNear; };
    near += std::ranges::any_of(some.subspan(1), is_near) ? 1 : 0;
  }
  return 2 * near < kSamples;
}

/// Calls `add` for the members of the groups from `first` to `end`, a part of the batch at a time.
void add_share(const Groups& groups, Index first, Index end,
               const std::function<void(kernels::MemberList, Index)>& add) {
  constexpr Index kLength = 4096;
  constexpr Index kPadding = kernels::kMembersAhead + kernels::kMostLanes;
  std::array<Index, kLength + kPadding> member;
  std::array<Index, kLength + kPadding> group;
  Index next = 0;
  if (end - first == groups.count) {  // Only the last few need a list.
    next = (groups.member_count - kPadding) / kernels::kMostLanes * kernels::kMostLanes;
    add({nullptr, groups.group_of}, next);
  }
  while (next < groups.member_count) {
    Index count = 0;
    for (; count < kLength && next < groups.member_count; ++next) {
      const Index number = groups.group_of[next];
      member[count] = next;
      group[count] = number;
      count += static_cast<Index>(number >= first) & static_cast<Index>(number < end);  // With no branch
    }
    if (count == 0) return;
    std::fill_n(&member[count], kPadding, member[count - 1]);
    std::fill_n(&group[count], kPadding, group[count - 1]);
    add({member.data(), group.data()}, count);
  }
}

}  // namespace

bool has_scattered_groups(const Backend& backend, std::span<const Index> group_of, Index groups) {
  const std::size_t members = group_of.size();
  if (groups < kFewestGroups || backend.gpu() != nullptr || backend.is_reference()) return false;
  return members / groups >= kLeastMeanSize && members / groups <= kMostMeanSize && lie_far_apart(group_of);
}

void add_in_input_order(const Launcher& launcher, const Groups& groups, kernels::GroupRows rows,
                        const std::function<void(kernels::MemberList, Index)>& add) {
  const std::size_t shares = std::min(launcher.backend.threads(), groups.count / kFewestGroups);
  const auto run = [&](std::size_t share) {
    const auto first = static_cast<Index>(groups.count * share / shares);
    const auto end = static_cast<Index>(groups.count * (share + 1) / shares);
    std::fill(rows.base + first * rows.stride, rows.base + end * rows.stride, 0);
    add_share(groups, first, end, add);
  };
  launcher.backend.share_tasks(shares, std::cref(run));
}

Groups sort_long_groups(Groups groups, const Index* good, const Index* bad, Workspace& workspace) {
  Index longest = 0;
  for (Index group = 0; group < groups.count; ++group) longest = std::max(longest, good[group] + bad[group]);
  if (longest <= kernels::kMostInShortGroup) return groups;

  // Each long group's start is kept one place on, and moves to its end as the members are found.
  auto* offsets = workspace.scratch<Index>(groups.count + 1);
  auto* is_long = workspace.scratch<bool>(groups.count);
  Index total = offsets[0] = 0;
  for (Index group = 0; group < groups.count; ++group) {
    const Index size = good[group] + bad[group];
    is_long[group] = size > kernels::kMostInShortGroup;
    offsets[group + 1] = total;
    total += is_long[group] ? size : 0;
  }
  auto* order = workspace.scratch<Index>(total);
  const Index* group_of = groups.group_of;
#pragma GCC unroll 8
  for (Index member = 0; member < groups.member_count; ++member) {
    if (is_long[group_of[member]]) [[unlikely]]
      order[offsets[group_of[member] + 1]++] = member;
  }
  groups.order = order;
  groups.offsets = offsets;
  return groups;
}

}  // namespace fusegrad::engine
