#pragma once

#include "kernels/linalg/angles.hpp"
#include "kernels/linalg/field_cursor.hpp"
#include "kernels/patterns/fold/members.hpp"

namespace fusegrad::kernels {

/// Rounds the mean, wraps its angles, and looks for an overflow.
template <class Lane, class Dim>
FUSEGRAD_NOINLINE FusedEstimate<Lane, Dim> finish_group(const Centred<Lane, Dim>& fused, Wide<Lane> count,
                                                        const std::uint8_t* is_angle) {
  auto mean = fused.centre + widen(fused.offset);
  if (is_angle != nullptr) mean = mean - whole_turns(mean, is_angle);
  const Lane overflow = fault_if_nan(narrow<Lane>(nan_unless_finite(mean)) + nan_unless_finite(fused.cov));
  return {{.mean = mean, .cov = fused.cov, .status = first_fault(fused.status, overflow)},
          (fused.centre - mean) + widen(fused.offset),
          narrow<Lane>(count)};
}

template <class Lane, class Dim>
FUSEGRAD_NOINLINE void store_fused(const FusedRows<RealOf<Lane>>& out, const Rows<Lane>& groups,
                                   Wide<Lane> count, const FusedEstimate<Lane, Dim>& fused) {
  const int dim = fused.cov.dim();
  store(out.mean, groups, fused.mean);
  if (out.remainder != nullptr) store(out.remainder, groups, fused.remainder);
  store(out.cov, groups, fused.cov);
  store_status(out.status, groups, fused.status);
  scatter<Wide<Lane>>(out.count, groups, select(is_ok(fused.status), count, Wide<Lane>{}));
  if (any(!is_ok(fused.status))) [[unlikely]] {
    blank_where_faulty(out.status, groups, out.mean, dim);
    blank_where_faulty(out.status, groups, out.cov, dim * dim);
    blank_where_faulty(out.status, groups, out.agreement, 1);
  }
}

/// Adds a member to its summary, in the lanes where it is good and its run has not ended. Others are cleared.
template <class Method, class Summary, class Member, class Condition>
FUSEGRAD_KERNEL void add_member(const Method& method, Summary& total, Member& member, Condition ended) {
  if (const auto unused = ended || !is_ok(member.status); any(unused)) member.clear(unused);
  method.merge(total, member);
}

/// Folds one run of members in each lane, in order, into a summary or a fused estimate.
template <class Method, class Real>
struct Fold {
  static constexpr KernelTraits kTraits{.fixed_sizes = true};

  Method method;
  Members<Real> members;
  Pass pass;
  double* summaries;
  const std::uint8_t* is_angle;
  FusedRows<Real> out;
  double* group_sums = nullptr;  ///< If set, each group's summary is left here for another kernel to finish.

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    const MemberRuns<Lane, kPrefetchesAtOnce<Dim>> runs(members.groups, pass, tile.first);
    if (runs.steps() < 0) return;
    typename Method::template Summary<Lane, Dim> total(tile.dim);
    for (Index step = 0; step < runs.steps(); ++step) {
      const Rows<Lane> rows = runs.members(step);
      const Prefetch<Lane> to_prefetch = members.plan_prefetch(runs, step, tile.dim);
      auto member = members.template load<Lane>(method, rows, tile.dim, &to_prefetch);
      store_status(members.status, rows, member.status);
      if constexpr (Method::kInvertsMembers) method.weigh(member, rows);
      add_member(method, total, member, runs.ended(step));
    }
    write<Lane>(total, runs.outputs());
  }

  template <class Lane, class Summary>
  FUSEGRAD_KERNEL void write(Summary& total, const Rows<Lane>& outputs) const {
    if (pass.writes_groups && group_sums == nullptr) return finish<Lane>(total, outputs);
    total.each_field(FieldCursor<true>{pass.writes_groups ? group_sums : summaries, outputs.data(),
                                       summary_size(total.centre.dim())});
  }

  template <class Lane, class Summary>
  FUSEGRAD_KERNEL void finish(Summary& total, const Rows<Lane>& outputs) const {
    const auto fused = method.fused(total);
    if (out.agreement != nullptr) scatter(out.agreement, outputs, method.agreement(total, fused));
    store_fused(out, outputs, total.count, finish_group(fused, total.count, is_angle));
  }
};

/// Folds runs of summaries, which only long groups have.
template <class Method, class Real>
struct FoldSummaries {
  static constexpr KernelTraits kTraits{};

  Fold<Method, Real> fold;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    using Summary = typename Method::template Summary<Lane, Dim>;
    const RunTile<Lane> runs(fold.members.groups, fold.pass, tile.first);
    if (runs.steps() < 0) return;
    Summary total(tile.dim);
    for (Index step = 0; step < runs.steps(); ++step) {
      const Rows<Lane> rows = runs.inputs(step);
      Summary part(tile.dim);
      load_fields(part, fold.summaries, rows, summary_size(tile.dim));
      part.clear(runs.ended(step));
      fold.method.merge(total, part);
    }
    fold.template write<Lane>(total, runs.outputs());
  }
};

/// The end of a fold that has left `group_sums`. As a step of its own, its inverses can go to cuBLAS.
template <class Real>
struct FinishSums {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::scalar, .large = false};

  Fold<InformationSum, Real> fold;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    if constexpr (Dim::kOnHeap) {
      InformationSum::Summary<Lane, Dim> total(tile.dim);
      load_fields(total, fold.group_sums, tile.rows(), summary_size(tile.dim));
      fold.template finish<Lane>(total, tile.rows());
    }
  }
};

}  // namespace fusegrad::kernels
