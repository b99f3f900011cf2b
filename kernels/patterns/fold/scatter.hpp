/// Folds and round trips for members whose groups come in no order.
///
/// Gathering a group reads and writes each member at a random place in several arrays. These kernels take the
/// members in input order instead, and only each group's row lies at a random place. A short group meets the
/// same arithmetic in the same order either way, so it gets the same bits.
///
/// The prefetches are spread through each kernel, since a burst of them stalls the core.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/patterns/fold/fold.hpp"
#include "kernels/patterns/fold/group_rows.hpp"
#include "kernels/patterns/fold/pull_back.hpp"

namespace fusegrad::kernels {

/// A row of zeros has no members.
template <class Lane, class Summary>
FUSEGRAD_KERNEL void load_summary(const GroupRows& rows, const Rows<Lane>& groups, Summary& total) {
  rows.load<Lane>(groups, total);
  total.clear(narrow<Lane>(total.count) == 0);
}

/// Some members in input order, with their groups. After the last, each list goes on for `kMembersAhead`
/// places and a tile, with its last member.
struct MemberList {
  const Index* member;  ///< Null for the first members of the batch
  const Index* group;
};

/// Adds each listed member to the summary in its group's row. It stores a member's status only if that is a
/// fault.
template <class Method, class Real>
struct ScatterFold {
  static constexpr KernelTraits kTraits{.large = false, .cuda = false, .in_order = true};

  Method method;
  Members<Real> members;  ///< `status` may be null.
  MemberList list;
  GroupRows summaries;
  Index* bad_members;  ///< Counts those of each group.

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    const Index first = tile.first;
    const Index later = first + kMembersAhead;
    const bool repeats = Lanes<Lane>::repeats(list.group + first);
    if (list.member == nullptr) {
      fetch_from<Lane>(later, members.means(tile.dim));
      fetch_from<Lane>(later, members.covariances(tile.dim));
      __builtin_prefetch(list.group + later + 4 * kMembersAhead);
      if (!repeats) [[likely]]
        return add<Lane>(rows_from<Lane>(first, first + kWidth<Lane>), rows_at<Lane>(list.group + first),
                         later, tile.dim);
    } else {
      fetch_rows<Lane>(rows_at<Lane>(list.member + later), members.means(tile.dim));
      fetch_rows<Lane>(rows_at<Lane>(list.member + later), members.covariances(tile.dim));
    }
    const Index end = min(first + kWidth<Lane>, tile.items.count);
    for (Index at = first; at < end;) {
      Rows<Lane> some_members;
      Rows<Lane> some_groups;
      at = repeats ? take_distinct(list, at, end, some_members, some_groups) : end;
      add<Lane>(repeats ? some_members : rows_at<Lane>(list.member + first),
                repeats ? some_groups : rows_at<Lane>(list.group + first), later, tile.dim);
    }
  }

 private:
  /// Two members of one group cannot be added at once. So this fills the lanes from the place `first` on,
  /// until a group comes again, and returns that place. The other lanes repeat the first.
  template <std::size_t Width>
  static FUSEGRAD_CALLED Index take_distinct(MemberList from, Index first, Index end,
                                             std::array<Index, Width>& rows,
                                             std::array<Index, Width>& groups) {
    const Index* group = from.group;
    Index last = first + 1;
    while (last < end && std::find(group + first, group + last, group[last]) == group + last) ++last;
    for (Index lane = 0; lane < Index{Width}; ++lane) {
      const Index at = first + lane < last ? first + lane : first;
      rows[lane] = from.member != nullptr ? from.member[at] : at;
      groups[lane] = group[at];
    }
    return last;
  }

  /// A member that is in several lanes counts once.
  template <class Lane>
  static FUSEGRAD_RARE void count_bad(Index* counts, const Rows<Lane> groups, Lane status) {
    const Rows<Lane> before = look_up(counts, groups);
    for (int lane = 0; lane < kWidth<Lane>; ++lane)
      counts[groups[lane]] = before[lane] + (status_of(status, lane) != Status::ok ? 1 : 0);
  }

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void add(const Rows<Lane>& rows, const Rows<Lane>& groups, Index later, Dim dim) const {
    typename Method::template Summary<Lane, Dim> total(dim);
    summaries.prefetch_half<Lane>(list.group + later, total);
    const Prefetch<Lane> nothing{.fetched = true};
    auto member = members.template load<Lane>(method, rows, dim, &nothing);
    if constexpr (Method::kInvertsMembers) method.weigh(member, rows);
    if (any(!is_ok(member.status))) [[unlikely]] {
      if (members.status != nullptr) store_status(members.status, rows, member.status);
      count_bad(bad_members, groups, member.status);
      member.clear(!is_ok(member.status));
    }

    summaries.prefetch_half<Lane>(list.group + later + kWidth<Lane> / 2, total);
    load_summary<Lane>(summaries, groups, total);
    method.merge(total, member);
    summaries.store<Lane>(groups, total);
  }
};

/// Counts each group's good members, and ends its fold. With a `Fold`, it stores the fused estimate. With a
/// `RoundTrip` or an `NllTrip`, it puts the `GroupResult` in place of the summary.
template <class Whole>
struct FinishScatter {
  static constexpr KernelTraits kTraits{.large = false, .cuda = false};

  Whole whole;
  GroupRows rows;
  Index* good_members;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    const Rows<Lane> groups = tile.rows();
    typename decltype(whole.method)::template Summary<Lane, Dim> total(tile.dim);
    load_summary<Lane>(rows, groups, total);
    scatter<Wide<Lane>>(good_members, groups, total.count);
    if constexpr (requires { Whole::result_size; }) {
      auto result = whole.result_of(total, groups, tile.scratch);
      rows.store<Lane>(groups, result);
    } else {
      whole.template finish<Lane>(total, groups);
    }
  }
};

/// Gives members their gradients, from the `GroupResult` in each group's row. Its items are whole tiles of
/// the members from `start` on.
template <class Trip>
struct ScatterPullBack {
  static constexpr KernelTraits kTraits{.large = false, .cuda = false};

  Trip trip;
  GroupRows results;
  Index start;
  Index ahead;  ///< How far ahead to prefetch. So many members must follow the last.

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    using Real = RealOf<Lane>;
    const Dim dim = tile.dim;
    const auto& members = trip.members;
    const Index* group_of = members.groups.group_of;
    const Index first = start + tile.first;
    const Index later = first + ahead;
    const Rows<Lane> rows = rows_from<Lane>(first, first + kWidth<Lane>);
    auto group = Trip::template GroupResult<Lane, Dim>::unset(dim);

    results.prefetch_half<Lane>(group_of + later, group);
    fetch_from<Lane>(later, members.means(dim));
    fetch_from<Lane>(later, members.covariances(dim));
    __builtin_prefetch(group_of + later + 4 * kMembersAhead);
    const Prefetch<Lane> nothing{.fetched = true};
    const auto member =
        members.from(first).template load<Lane>(trip.method, first_rows<Lane>(), dim, &nothing);

    // A result that nobody wants goes to a spare place. Branches would bunch the stores, which stalls the
    // core.
    const GradientRows<Real>& out = trip.out;
    Real spare[kWidth<Lane> * kMostScatteredDim<Real> * kMostScatteredDim<Real>];
    const auto place = [&](Real* base, std::size_t size) {
      return base != nullptr ? base + first * size : spare;
    };
    Real* const value = place(out.value, 1);
    Real* const grad_mean = place(out.grad_mean, dim);
    Real* const grad_cov = place(out.grad_cov, dim * dim);
    results.prefetch_half<Lane>(group_of + later + kWidth<Lane> / 2, group);
    prefetch_consecutive<Lane, kFirstCache>(value, kMembersAhead, 1, 0, 1);
    prefetch_consecutive<Lane, kFirstCache>(grad_mean, kMembersAhead, dim, 0, dim);
    prefetch_consecutive<Lane, kFirstCache>(grad_cov, kMembersAhead, dim * dim, 0, dim * dim);

    const Rows<Lane>& groups = rows_at<Lane>(group_of + first);
    results.load<Lane>(groups, group);
    const auto result = trip.pull_back(member, rows, groups, group);
    const Rows<Lane> lanes = first_rows<Lane>();
    std::memcpy(value, &result.value, sizeof(Lane));
    store(grad_mean, lanes, result.grad_mean);
    store(grad_cov, lanes, result.grad_cov, &nothing);
    store_ok<Lane>(out.status + first, lanes);
    const Lane overflow = nan_unless_finite(result.value) + nan_unless_finite(result.grad_mean) +
                          nan_unless_finite(result.grad_cov);
    if (any(!is_ok(member.status + result.status + overflow))) [[unlikely]]
      mark_faults(out, rows, first_fault(member.status, result.status), dim);
  }
};

}  // namespace fusegrad::kernels
