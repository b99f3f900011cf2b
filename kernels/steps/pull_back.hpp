/// The steps that give each member its gradients, once the groups are fused.
#pragma once

#include "kernels/costs/disagreement.hpp"
#include "kernels/rules/pull_back.hpp"
#include "kernels/steps/members.hpp"
#include "kernels/steps/results.hpp"

namespace fusegrad::kernels {

/// Writes the results, with one member in each lane.
struct PullBackMembers {
  static constexpr LaneKind kLanes = LaneKind::simd;
  static constexpr bool kFixedSizes = false;

  template <class Lane, class Dim, class Real>
  static FUSEGRAD_KERNEL void run(const Work<Real>& work, Index first, Index count) {
    const Dim dim(work.dim);
    const Rows<Lane> rows = rows_from<Lane>(first, count);
    const Rows<Lane> groups = look_up(work.groups.group_of, rows);
    const auto member = load_screened<Lane, true>(work.members, rows, dim);
    auto residual = narrow<Lane>(member.mean - load_vector<Wide<Lane>>(work.fused.mean, groups, dim) -
                                 load_vector<Wide<Lane>>(work.fused.remainder, groups, dim));
    for (int i = 0; i < dim; ++i)
      residual[i] = select(member.cov(i, i) < kInfinity<Lane>, residual[i], Lane{});

    auto result = gradients(work, rows, groups, member.cov, residual);
    if (work.adjoints.value != nullptr) result.value = gather<Lane>(work.adjoints.value, groups);
    if (work.adjoints.status != nullptr) result.status = gather<Lane>(work.adjoints.status, groups);
    store_results(work.out, rows, gather<Lane>(work.fused.member_status, rows), result);
  }

 private:
  template <class Real, class Lane, class Dim>
  static FUSEGRAD_KERNEL Evaluation<Lane, Dim> gradients(const Work<Real>& work, const Rows<Lane>& rows,
                                                         const Rows<Lane>& groups,
                                                         const Symmetric<Lane, Dim>& cov,
                                                         const Vector<Lane, Dim>& residual) {
    const Dim dim = cov.dim();
    const Lane n = gather<Lane>(work.fused.count, groups);
    if (!work.by_information()) {
      return pull_back_moments(work.rule, n, residual,
                               load_vector<Lane>(work.adjoints.grad_mean, groups, dim),
                               load_matrix<Lane>(work.adjoints.grad_cov, groups, dim));
    }
    const Cholesky s(cov);
    const auto fused = load_matrix<Lane>(work.fused.cov, groups, dim);
    if (work.disagreement) return Disagreement{}(s, residual, fused, n);

    const auto y = s.inverse();
    const Lane weight =
        work.rule == Rule::intersection ? gather<Lane>(work.fused.weight, rows) : constant<Lane>(1);
    auto grad_cov = load_matrix<Lane>(work.adjoints.grad_cov, groups, dim);
    if (work.optimal_weights()) grad_cov += load_matrix<Lane>(work.shared_response, groups, dim);
    auto result = pull_back_information(y, weight, residual, fused,
                                        load_vector<Lane>(work.adjoints.grad_mean, groups, dim), grad_cov);
    if (work.optimal_weights())
      result.grad_cov += own_response(work.weights, fused, y, gather<Lane>(work.response, rows));
    return result;
  }
};

/// For `disagreement`: a member's one term is its part of the cost.
struct CostTerms : ScalarStep {
  template <class Lane, class Dim, class Real>
  static FUSEGRAD_KERNEL void run(const Work<Real>& work, Index member, Index /*count*/) {
    work.terms[member] = work.fused.member_status[member] == Status::ok ? work.out.value[member] : 0;
  }
};

/// Replaces that part with the group's total.
struct ShareCosts : ScalarStep {
  template <class Lane, class Dim, class Real>
  static FUSEGRAD_KERNEL void run(const Work<Real>& work, Index member, Index /*count*/) {
    if (work.fused.member_status[member] != Status::ok) return;
    const double sum = work.totals[work.groups.group_of[member]];
    work.out.value[member] = static_cast<Real>(sum);
    if (!(std::abs(sum) <= kLargest<Real>)) work.out.status[member] = Status::not_finite;
    blank_if_faulty(work.out, member, work.dim);
  }
};

}  // namespace fusegrad::kernels
