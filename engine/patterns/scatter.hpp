/// Runs a fold or a round trip in the members' input order, by kernels/patterns/fold/scatter.hpp.
#pragma once

#include <algorithm>
#include <functional>

#include "engine/patterns/patterns.hpp"
#include "kernels/cpu/table.hpp"

namespace fusegrad::engine {

/// Clears the rows, and calls `add` with lists that have each member once. All members of a group come in
/// input order, and on one thread.
void add_in_input_order(const Launcher& launcher, const Groups& groups, kernels::GroupRows rows,
                        const std::function<void(kernels::MemberList, Index)>& add);

/// Sorts only the members of the long groups, from each group's counts of good and bad members. The other
/// groups seem empty. If none is long, nothing is sorted.
Groups sort_long_groups(Groups groups, const Index* good, const Index* bad, Workspace& workspace);

/// Does what `whole` would do on every group, where that is a `Fold`, a `RoundTrip` or an `NllTrip`. But a
/// long group gets results that mean nothing. Returns groups in which those are sorted.
template <class Real, class Whole>
Groups run_scattered(const Launcher& launcher, const Whole& whole, int dim, kernels::Slots slots = {}) {
  constexpr bool kIsTrip = requires { Whole::result_size; };
  const Groups& groups = whole.members.groups;
  const std::size_t entries = std::size_t{1} * dim * dim;
  std::size_t stride = kernels::summary_size(dim) - 1;
  if constexpr (kIsTrip) {
    stride = std::max(stride, Whole::result_size(dim));
  } else if (whole.out.agreement != nullptr) {
    ++stride;
  }
  stride = kernels::in_whole_blocks(stride);
  const kernels::GroupRows rows{launcher.workspace.scratch<double>(groups.count * stride), stride};
  auto* good = launcher.workspace.scratch<Index>(groups.count);
  auto* bad = launcher.workspace.scratch<Index>(groups.count);
  std::fill_n(bad, groups.count, 0);

  const auto add = [&](kernels::MemberList list, Index count) {
    using Kernel = kernels::ScatterFold<decltype(whole.method), Real>;
    launcher.run<Real>(Kernel{whole.method, whole.members, list, rows, bad}, {count}, entries, dim);
  };
  add_in_input_order(launcher, groups, rows, std::cref(add));
  launcher.run<Real>(kernels::FinishScatter<Whole>{whole, rows, good}, {groups.count}, 4 * entries, dim,
                     slots);
  if constexpr (kIsTrip) {
    // The last tiles have nothing to prefetch. They step back, and do some members again.
    constexpr Index kLast = kernels::kMembersAhead + kernels::kMostLanes;
    const Index most =
        (groups.member_count - kernels::kMembersAhead) / kernels::kMostLanes * kernels::kMostLanes;
    launcher.run<Real>(kernels::ScatterPullBack<Whole>{whole, rows, 0, kernels::kMembersAhead}, {most},
                       entries, dim);
    launcher.run<Real>(kernels::ScatterPullBack<Whole>{whole, rows, groups.member_count - kLast, 0}, {kLast},
                       entries, dim);
  }
  return groups.offsets != nullptr ? groups : sort_long_groups(groups, good, bad, launcher.workspace);
}

}  // namespace fusegrad::engine
