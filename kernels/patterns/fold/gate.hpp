/// The steps that compare each member with the `information` fusion of the others in its group.
#pragma once

#include "kernels/linalg/field_cursor.hpp"
#include "kernels/patterns/fold/members.hpp"
#include "kernels/patterns/fold/pass.hpp"

namespace fusegrad::kernels {

/// A member's squared Mahalanobis distance from the others, over the axes that both sides have measured.
struct Distance {
  double squared;
  Index freedom;  ///< How many axes those are
};

template <class Real, class Dim>
FUSEGRAD_NOINLINE Distance distance_from(const Estimate<Real, Dim>& member,
                                         InformationSum::Summary<Real, Dim>& others) {
  const auto known = measured_axes(others.centre_variance);
  const auto compared = both(known, measured_axes(diagonal(member.cov)));
  set_diagonal(others.information, only_on(known, diagonal(others.information), Real{1}));
  auto fused = InformationSum{}.fused(others);
  fused.cov += member.cov;
  set_diagonal(fused.cov, only_on(compared, diagonal(fused.cov), kInfinity<Real>));
  const auto residual = only_on(compared, narrow<Real>(member.mean - fused.centre) - fused.offset);
  return {Cholesky(fused.cov).solve(residual).quadratic, static_cast<Index>(count_axes<Real>(compared))};
}

/// Taking one member out of the group's total would cancel where it holds nearly all the information. So
/// "the others" are merged from the summaries of those before it and those after, in linear time.
template <class Real>
struct LeaveOneOut {
  Members<Real> members;
  double* tails;  ///< A summary for each member

  /// Stores for each good member the summary of those after it, and returns how many there are.
  template <class Dim>
  [[nodiscard]] FUSEGRAD_NOINLINE Index summarise_tails(Index group, Dim dim) const {
    InformationSum::Summary<Real, Dim> tail(dim);
    for (Index at = members.groups.offsets[group + 1] - 1; at >= members.groups.offsets[group]; --at) {
      const Index member = members.groups.member_at(at);
      if (members.status[member] != Status::ok) continue;
      tail.each_field(FieldCursor<true>{tails, &at, summary_size(dim)});
      InformationSum::merge(
          tail, InformationSum::Member<Real, Dim>(load_screened<Real, true>(members.rows, {member}, dim)));
    }
    return static_cast<Index>(tail.count);
  }

  /// After that, calls `visit(member, distance)` for each good member.
  template <class Dim, class Visit>
  FUSEGRAD_KERNEL void each_distance(Index group, Dim dim, const Visit& visit) const {
    InformationSum::Summary<Real, Dim> head(dim);
    for (Index at = members.groups.offsets[group]; at < members.groups.offsets[group + 1]; ++at) {
      const Index member = members.groups.member_at(at);
      if (members.status[member] != Status::ok) continue;
      const auto estimate = load_screened<Real, true>(members.rows, {member}, dim);
      InformationSum::Summary<Real, Dim> others(dim);
      others.each_field(FieldCursor<false>{tails, &at, summary_size(dim)});
      InformationSum::merge(others, head);
      visit(member, distance_from(estimate, others));
      InformationSum::merge(head, InformationSum::Member<Real, Dim>(estimate));
    }
  }
};

/// Sets aside a group's outliers, worst first.
template <class Real>
struct Gate {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::scalar};

  LeaveOneOut<Real> group;
  double limit;

  template <class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Real, Dim>& tile) const {
    while (group.summarise_tails(tile.first, tile.dim) > 2) {
      Index worst = -1;
      double largest = limit;
      group.each_distance(tile.first, tile.dim, [&](Index member, Distance distance) {
        if (distance.squared > largest) worst = member;
        largest = max(distance.squared, largest);
      });
      if (worst < 0) return;
      group.members.status[worst] = Status::gated;
    }
  }
};

/// Reports those distances: each member's normalised innovation squared. A bad member has NaN, over no axes.
template <class Real>
struct MeasureMembers {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::scalar};

  LeaveOneOut<Real> group;
  Real* nis;       ///< May be null.
  Index* freedom;  ///< May be null.

  template <class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Real, Dim>& tile) const {
    const auto report = [&](Index member, Distance distance) {
      if (nis != nullptr) nis[member] = static_cast<Real>(distance.squared);
      if (freedom != nullptr) freedom[member] = distance.freedom;
    };
    const Groups& groups = group.members.groups;
    for (Index at = groups.offsets[tile.first]; at < groups.offsets[tile.first + 1]; ++at)
      report(groups.member_at(at), {std::numeric_limits<double>::quiet_NaN(), 0});
    if (group.summarise_tails(tile.first, tile.dim) > 0) group.each_distance(tile.first, tile.dim, report);
  }
};

}  // namespace fusegrad::kernels
