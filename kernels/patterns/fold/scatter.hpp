/// Folds and round trips for members whose groups come in no order.
///
/// Gathering a group reads and writes each member at a random place in several arrays. These kernels take the
/// members in input order instead, and only each group's row lies at a random place. A group of up to
/// `kLongestRun` members meets the same arithmetic in the same order either way, so it gets the same bits.
///
/// The prefetches are spread through each kernel, since a burst of them stalls the core.
#pragma once

#include "kernels/patterns/fold/fold.hpp"
#include "kernels/patterns/fold/group_rows.hpp"
#include "kernels/patterns/fold/pull_back.hpp"

namespace fusegrad::kernels {

/// What a group's row holds during a fold. A row of zeros has no members.
template <class Method, class Lane, class Dim>
struct ScatteredSummary {
  typename Method::template Summary<Lane, Dim> total;
  Wide<Lane> size{};  ///< Counts the bad members too.

  FUSEGRAD_KERNEL explicit ScatteredSummary(Dim dim) : total(dim) {}

  FUSEGRAD_KERNEL void load(const GroupRows& rows, const Rows<Lane>& groups) {
    rows.load<Lane>(groups, *this);
    total.clear(narrow<Lane>(size) == 0);
  }

  template <class Visitor>
  FUSEGRAD_KERNEL void each_field(Visitor visit) {
    total.each_field(visit);
    visit(size);
  }
};

/// Some members in input order, with their groups. After the last, each list goes on for `kMembersAhead`
/// places and a tile. The rest of the last tile repeats its last member.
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
    // Two members of one group cannot be added at once. Such a tile takes one at a time, in every lane.
    const Index end = repeats ? min(first + kWidth<Lane>, tile.items.count) : first + 1;
    for (Index at = first; at < end; ++at) {
      Rows<Lane> one_member;
      Rows<Lane> one_group;
      if (repeats) [[unlikely]] {
        one_member.fill(list.member != nullptr ? list.member[at] : at);
        one_group.fill(list.group[at]);
      }
      add<Lane>(repeats ? one_member : rows_at<Lane>(list.member + at),
                repeats ? one_group : rows_at<Lane>(list.group + at), later, tile.dim);
    }
  }

 private:
  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void add(const Rows<Lane>& rows, const Rows<Lane>& groups, Index later, Dim dim) const {
    ScatteredSummary<Method, Lane, Dim> summary(dim);
    summaries.prefetch_half<Lane>(list.group + later, summary);
    const Prefetch<Lane> nothing{.fetched = true};
    auto member = members.template load<Lane>(method, rows, dim, &nothing);
    if constexpr (Method::kInvertsMembers) method.weigh(member, rows);
    if (any(!is_ok(member.status))) [[unlikely]] {
      if (members.status != nullptr) store_status(members.status, rows, member.status);
      member.clear(!is_ok(member.status));
    }

    summaries.prefetch_half<Lane>(list.group + later + kWidth<Lane> / 2, summary);
    summary.load(summaries, groups);
    method.merge(summary.total, member);
    summary.size = summary.size + widen(constant<Lane>(1));
    summaries.store<Lane>(groups, summary);
  }
};

/// Gives each group's size, and ends its fold. With a `Fold`, it stores the fused estimate. With a
/// `RoundTrip` or an `NllTrip`, it puts the `GroupResult` in place of the summary.
template <class Whole>
struct FinishScatter {
  static constexpr KernelTraits kTraits{.large = false, .cuda = false};

  Whole whole;
  GroupRows rows;
  Index* sizes;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    const Rows<Lane> groups = tile.rows();
    ScatteredSummary<decltype(whole.method), Lane, Dim> summary(tile.dim);
    summary.load(rows, groups);
    scatter<Wide<Lane>>(sizes, groups, summary.size);
    if constexpr (requires { Whole::result_size; }) {
      auto result = whole.result_of(summary.total, groups, tile.scratch);
      rows.store<Lane>(groups, result);
    } else {
      whole.template finish<Lane>(summary.total, groups);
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
    const auto member = members.template load<Lane>(trip.method, rows, dim, &nothing);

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
    const Rows<Lane> lanes = rows_from<Lane>(0, kWidth<Lane>);
    store<Lane>(value, lanes, result.value);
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
