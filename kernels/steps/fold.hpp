/// Folds one run in each lane, in order, into a summary or a fused estimate.
#pragma once

#include <array>
#include <cstddef>
#include <type_traits>

#include "kernels/jobs.hpp"
#include "kernels/steps/rows.hpp"
#include "kernels/steps/screen.hpp"

namespace fusegrad::kernels {

/// Walks the fields of a summary, and loads or stores each in turn in the lanes' rows of
/// `Pass::summaries`.
template <bool Store>
struct SummaryCursor {
  double* next;
  const Index* rows;
  std::size_t row_size;

  template <class Lane>
  FUSEGRAD_KERNEL void operator()(Lane& field) {
    move(&field, Fixed<1>(1));
  }

  template <class Lane, class Dim, class Shape>
  FUSEGRAD_KERNEL void operator()(Array<Lane, Dim, Shape>& field) {
    using Count = std::conditional_t<Dim::kFixed, Fixed<Shape::size(Dim::kCapacity)>, int>;
    move(&field[0], Count(field.size()));
  }

  template <class Lane>
  FUSEGRAD_SHARED void move(Lane* values, auto count) {
    auto* base = reinterpret_cast<RealOf<Lane>*>(next);
    const std::size_t stride = row_size * sizeof(double) / sizeof(RealOf<Lane>);
    if constexpr (Store) {
      Lanes<Lane>::store(base, rows, stride, count, values);
    } else {
      Lanes<Lane>::load(base, rows, stride, count, values);
    }
    next += count;
  }
};

/// The runs from `first` on, one in each lane. Lane 0 has the longest.
template <class Lane>
class RunTile {
 public:
  FUSEGRAD_KERNEL RunTile(const Pass& pass, Index first) {
    FUSEGRAD_FOR(lane, 0, kWidth<Lane>) {
      const Run run = pass.runs[lane < pass.run_count - first ? first + lane : first];
      first_[lane] = run.first;
      length_[lane] = run.length;
      outputs_[lane] = run.output;
      Lanes<Lane>::set(lengths_, lane, static_cast<RealOf<Lane>>(run.length));
    }
  }

  [[nodiscard]] FUSEGRAD_KERNEL Index steps() const { return length_[0]; }
  [[nodiscard]] FUSEGRAD_KERNEL const Rows<Lane>& outputs() const { return outputs_; }
  [[nodiscard]] FUSEGRAD_KERNEL Mask<Lane> ended(Index step) const {
    return lengths_ <= constant<Lane>(step);
  }

  /// Where each lane is at this step. One whose run has ended repeats lane 0.
  [[nodiscard]] FUSEGRAD_KERNEL Rows<Lane> inputs(Index step) const {
    Rows<Lane> rows;
    FUSEGRAD_FOR(lane, 0, kWidth<Lane>) rows[lane] = (step < length_[lane] ? first_[lane] : first_[0]) + step;
    return rows;
  }

 private:
  Rows<Lane> first_;
  Rows<Lane> length_;
  Rows<Lane> outputs_;
  Lane lengths_{};
};

template <class Rule, class Lane, class Dim, class Summary>
FUSEGRAD_KERNEL void add_members(const FuseJob<RealOf<Lane>>& job, const RunTile<Lane>& tile, Dim dim,
                                 Summary& total) {
  for (Index step = 0; step < tile.steps(); ++step) {
    Rows<Lane> rows = tile.inputs(step);
    FUSEGRAD_FOR(lane, 0, kWidth<Lane>) rows[lane] = job.groups.order[rows[lane]];
    const auto member = load_screened<Lane, Rule::kUnmeasured>(job.members, rows, dim);
    Summary one(member);
    const Lane status = first_fault(member.status, one.status);
    store_status(job.member_status, rows, status);
    if (const auto unused = tile.ended(step) || !is_ok(status); any(unused)) one.clear(unused);
    total.merge(one);
  }
}

template <class Lane, class Dim, class Summary>
FUSEGRAD_KERNEL void add_summaries(const Pass& pass, const RunTile<Lane>& tile, Dim dim, Summary& total) {
  for (Index step = 0; step < tile.steps(); ++step) {
    const Rows<Lane> rows = tile.inputs(step);
    Summary part(dim);
    part.each_field(SummaryCursor<false>{pass.summaries, rows.data(), summary_size(dim)});
    part.clear(tile.ended(step));
    total.merge(part);
  }
}

template <class Lane, class Dim, class Summary>
FUSEGRAD_KERNEL void store_fused(const FuseJob<RealOf<Lane>>& job, const Rows<Lane>& groups, Dim dim,
                                 const Summary& total) {
  const Estimate<Lane, Dim> fused = total.fused();
  const Lane overflow =
      fault_if_nan(narrow<Lane>(nan_unless_finite(fused.mean)) + nan_unless_finite(fused.cov));
  store(job.mean, groups, fused.mean);
  store(job.cov, groups, fused.cov);
  store_status(job.status, groups, first_fault(fused.status, overflow));
  FUSEGRAD_FOR(lane, 0, kWidth<Lane>) {
    const Index group = groups[lane];
    job.count[group] = static_cast<Index>(Lanes<Wide<Lane>>::get(total.count, lane));
    if (job.status[group] != Status::ok) [[unlikely]] {
      job.count[group] = 0;
      blank(job.mean, group, dim);
      blank(job.cov, group, dim * dim);
    }
  }
}

template <class Rule, class Lane, class Dim>
FUSEGRAD_KERNEL void fold(const FuseJob<RealOf<Lane>>& job, const Pass& pass, Index first) {
  const Dim dim(job.dim);
  const RunTile<Lane> tile(pass, first);
  typename Rule::template Summary<Lane, Dim> total(dim);
  if (pass.reads_members) {
    add_members<Rule>(job, tile, dim, total);
  } else {
    add_summaries(pass, tile, dim, total);
  }
  if (pass.writes_groups) {
    store_fused<Lane>(job, tile.outputs(), dim, total);
  } else {
    total.each_field(SummaryCursor<true>{pass.summaries, tile.outputs().data(), summary_size(dim)});
  }
}

}  // namespace fusegrad::kernels
