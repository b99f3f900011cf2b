#pragma once

#include "kernels/linalg/estimate.hpp"
#include "kernels/steps/run_tile.hpp"
#include "kernels/steps/screen.hpp"
#include "kernels/steps/summary_cursor.hpp"
#include "kernels/work.hpp"

namespace fusegrad::kernels {

template <class Lane, class Dim>
FUSEGRAD_SHARED void store_fused(const FusedRows<RealOf<Lane>>& out, const Rows<Lane>& groups,
                                 Wide<Lane> count, const Centred<Lane, Dim>& fused) {
  const int dim = fused.cov.dim();
  const auto mean = fused.centre + widen(fused.offset);
  const Lane overflow = fault_if_nan(narrow<Lane>(nan_unless_finite(mean)) + nan_unless_finite(fused.cov));
  store(out.mean, groups, mean);
  if (out.remainder != nullptr) store(out.remainder, groups, (fused.centre - mean) + widen(fused.offset));
  store(out.cov, groups, fused.cov);
  store_status(out.status, groups, first_fault(fused.status, overflow));
  for (int lane = 0; lane < kWidth<Lane>; ++lane) {
    const Index group = groups[lane];
    out.count[group] = static_cast<Index>(Lanes<Wide<Lane>>::get(count, lane));
    if (out.status[group] != Status::ok) [[unlikely]] {
      out.count[group] = 0;
      blank(out.mean, group, dim);
      blank(out.cov, group, dim * dim);
    }
  }
}

/// Folds one run in each lane, in order, into a summary or a fused estimate.
template <class Rule>
struct Fold {
  static constexpr LaneKind kLanes = LaneKind::simd;
  static constexpr bool kFixedSizes = true;

  template <class Lane, class Dim, class Real>
  static FUSEGRAD_KERNEL void run(const Work<Real>& work, Index first, Index /*count*/) {
    const Dim dim(work.dim);
    const RunTile<Lane> tile(work.groups, work.pass, first);
    if (tile.steps() < 0) return;
    typename Rule::template Summary<Lane, Dim> total(dim);
    if (work.pass.reads_members) {
      add_members(work, tile, later_tile(work, tile, first), dim, total);
    } else {
      add_summaries(work, tile, dim, total);
    }
    if (!work.pass.writes_groups) {
      total.each_field(SummaryCursor<true>{work.scratch, tile.outputs().data(), summary_size(dim)});
      return;
    }
    auto fused = total.fused();
    if (Rule::kByInformation && work.rule == fusegrad::Rule::intersection && !work.optimal_weights()) {
      // Equal weights are not known until the good members are counted.
      FUSEGRAD_FOR(k, 0, fused.cov.size()) fused.cov[k] *= narrow<Lane>(total.count);
    }
    store_fused(work.fused, tile.outputs(), total.count, fused);
  }

 private:
  /// The lanes' short runs defeat the hardware's prefetcher, so each step prefetches for this tile.
  template <class Real, class Lane>
  static FUSEGRAD_KERNEL RunTile<Lane> later_tile(const Work<Real>& work, const RunTile<Lane>& tile,
                                                  Index first) {
    const Index distance = (work.dim <= 4 ? 2 : 1) * kWidth<Lane>;
    if (kWidth<Lane> == 1 || distance >= work.pass.run_count - first) return tile;
    const RunTile<Lane> later(work.groups, work.pass, first + distance);
    return later.steps() > 0 ? later : tile;
  }

  template <class Real, class Lane, class Dim, class Summary>
  static FUSEGRAD_KERNEL void add_members(const Work<Real>& work, const RunTile<Lane>& tile,
                                          const RunTile<Lane>& later, Dim dim, Summary& total) {
    for (Index step = 0; step < tile.steps(); ++step) {
      const Rows<Lane> rows = look_up(work.groups.order, tile.inputs(step));
      const Rows<Lane> coming = look_up(work.groups.order, later.inputs(min(step, later.steps() - 1)));
      const auto member = load_screened<Lane, Rule::kByInformation>(work.members, rows, dim,
                                                                    kWidth<Lane> > 1 ? &coming : nullptr);
      Summary one(member);
      Lane status = first_fault(member.status, one.status);
      if (work.admitted) status = first_fault(gather<Lane>(work.fused.member_status, rows), status);
      store_status(work.fused.member_status, rows, status);
      if constexpr (Rule::kByInformation) {
        if (work.optimal_weights()) one.weigh(gather<Lane>(work.fused.weight, rows));
      }
      if (const auto unused = tile.ended(step) || !is_ok(status); any(unused)) one.clear(unused);
      total.merge(one);
    }
  }

  template <class Real, class Lane, class Dim, class Summary>
  static FUSEGRAD_KERNEL void add_summaries(const Work<Real>& work, const RunTile<Lane>& tile, Dim dim,
                                            Summary& total) {
    for (Index step = 0; step < tile.steps(); ++step) {
      const Rows<Lane> rows = tile.inputs(step);
      Summary part(dim);
      part.each_field(SummaryCursor<false>{work.scratch, rows.data(), summary_size(dim)});
      part.clear(tile.ended(step));
      total.merge(part);
    }
  }
};

}  // namespace fusegrad::kernels
