#pragma once

#include "kernels/rules/information.hpp"
#include "kernels/steps/screen.hpp"
#include "kernels/steps/summary_cursor.hpp"
#include "kernels/work.hpp"

namespace fusegrad::kernels {

/// Sets aside a group's outliers, worst first.
///
/// Taking one member out of the group's total would cancel where it holds nearly all the information. So
/// "the others" are merged from the summaries of those before it and those after, and each round is linear.
struct Gate : ScalarStep {
  template <class Real, class Dim>
  static FUSEGRAD_KERNEL void run(const Work<Real>& work, Index group, Index /*count*/) {
    while (summarise_tails<Dim>(work, group) > 2) {
      const Index outlier = worst_outlier<Dim>(work, group);
      if (outlier < 0) return;
      work.fused.member_status[outlier] = Status::gated;
    }
  }

 private:
  /// Stores for each good member the summary of those after it, and returns how many there are.
  template <class Dim, class Real>
  static FUSEGRAD_KERNEL Index summarise_tails(const Work<Real>& work, Index group) {
    const Dim dim(work.dim);
    Information::Summary<Real, Dim> tail(dim);
    for (Index at = work.groups.offsets[group + 1] - 1; at >= work.groups.offsets[group]; --at) {
      const Index member = work.groups.order[at];
      if (work.fused.member_status[member] != Status::ok) continue;
      tail.each_field(SummaryCursor<true>{work.scratch, &at, summary_size(dim)});
      tail.merge(Information::Summary<Real, Dim>(load_screened<Real, true>(work.members, {member}, dim)));
    }
    return static_cast<Index>(tail.count);
  }

  /// Negative if all pass.
  template <class Dim, class Real>
  static FUSEGRAD_KERNEL Index worst_outlier(const Work<Real>& work, Index group) {
    const Dim dim(work.dim);
    Information::Summary<Real, Dim> head(dim);
    Index worst = -1;
    double largest = work.screen.gate;
    for (Index at = work.groups.offsets[group]; at < work.groups.offsets[group + 1]; ++at) {
      const Index member = work.groups.order[at];
      if (work.fused.member_status[member] != Status::ok) continue;
      const auto estimate = load_screened<Real, true>(work.members, {member}, dim);
      Information::Summary<Real, Dim> others(dim);
      others.each_field(SummaryCursor<false>{work.scratch, &at, summary_size(dim)});
      others.merge(head);
      if (const double q = squared_distance(estimate, others); q > largest) {
        largest = q;
        worst = member;
      }
      head.merge(Information::Summary<Real, Dim>(estimate));
    }
    return worst;
  }

  /// Over the axes that both sides have measured.
  template <class Real, class Dim>
  static FUSEGRAD_KERNEL Real squared_distance(const Estimate<Real, Dim>& member,
                                               Information::Summary<Real, Dim>& others) {
    const Dim dim = member.cov.dim();
    for (int i = 0; i < dim; ++i) {
      if (others.centre_variance[i] == kInfinity<Real>) others.information(i, i) = 1;
    }
    auto fused = others.fused();
    fused.cov += member.cov;
    auto residual = narrow<Real>(member.mean - fused.centre) - fused.offset;
    for (int i = 0; i < dim; ++i) {
      if (max(others.centre_variance[i], member.cov(i, i)) < kInfinity<Real>) continue;
      fused.cov(i, i) = kInfinity<Real>;
      residual[i] = 0;
    }
    return Cholesky(fused.cov).solve(residual).quadratic;
  }
};

}  // namespace fusegrad::kernels
