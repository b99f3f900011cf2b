/// The closed form of an `NllTrip`, for groups that are too long for one lane. It follows a fold that has
/// left each group's summary in its row of `group_sums`.
#pragma once

#include "kernels/patterns/fold/nll_trip.hpp"

namespace fusegrad::kernels {

/// Puts each group's `GroupResult` in place of its summary.
template <class Real>
struct FinishNll {
  static constexpr KernelTraits kTraits{.large = false, .cuda = false};

  NllTrip<Real> trip;
  double* group_sums;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    const Rows<Lane> groups = tile.rows();
    InformationSum::Summary<Lane, Dim> total(tile.dim);
    load_fields(total, group_sums, groups, summary_size(tile.dim));
    trip.result_of(total, groups, tile.scratch)
        .each_field(FieldCursor<true>{group_sums, groups.data(), summary_size(tile.dim)});
  }
};

/// Takes one member in each lane.
template <class Real>
struct PullBackNll {
  static constexpr KernelTraits kTraits{.fixed_sizes = true, .large = false, .cuda = false};

  NllTrip<Real> trip;
  double* results;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    const Index* group_of = trip.members.groups.group_of;
    const Rows<Lane> rows = tile.rows();
    const Rows<Lane> groups = look_up(group_of, rows);
    const Prefetch<Lane> listed = prefetch_listed(tile, group_of, trip.out.value);
    const Prefetch<Lane>* to_prefetch = listed.consecutive ? nullptr : &listed;
    const auto member = trip.members.template load<Lane>(trip.method, rows, tile.dim, to_prefetch);
    auto group = NllTrip<Real>::template GroupResult<Lane, Dim>::unset(tile.dim);
    load_fields(group, results, groups, summary_size(tile.dim));
    store_gradients(trip.out, rows, member.status, trip.pull_back(member, rows, groups, group), to_prefetch);
  }
};

}  // namespace fusegrad::kernels
