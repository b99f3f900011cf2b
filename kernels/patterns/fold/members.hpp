/// The members of a fold, and the steps before and after it that take one member in each lane.
#pragma once

#include <type_traits>

#include "kernels/jobs.hpp"
#include "kernels/launch.hpp"
#include "kernels/ops/rules/information.hpp"
#include "kernels/patterns/fold/member_runs.hpp"

namespace fusegrad::kernels {

template <class Real>
struct Members {
  EstimateRows<Real> rows;
  Groups groups;
  Status* status;                     ///< Each one's own fault
  bool admitted;                      ///< Whether `status` is filled in already
  const Real* information = nullptr;  ///< At a large d: each one's S⁻¹, if `Admit` has stored it

  /// The members from `first` on, for loading them.
  [[nodiscard]] FUSEGRAD_KERNEL Members from(Index first) const {
    Members later = *this;
    later.rows.mean += first * rows.mean_stride;
    later.rows.cov += first * rows.cov_stride;
    if (admitted) later.status += first;
    return later;
  }

  /// What a method keeps of these members, with their faults so far. It prefetches the members in
  /// `to_prefetch`.
  template <class Lane, class Method, class Dim>
  FUSEGRAD_KERNEL auto load(const Method& method, const Rows<Lane>& at, Dim dim,
                            const Prefetch<Lane>* to_prefetch = nullptr) const {
    using Member = typename Method::template Member<Lane, Dim>;
    if constexpr (Dim::kOnHeap && std::is_same_v<Member, InformationSum::Member<Lane, Dim>>) {
      if (information != nullptr)
        return Member(load_screened<Lane, true>(rows, at, dim),
                      load_symmetric_part<Lane>(information, dim * dim, at, dim), gather<Lane>(status, at));
    }
    Member member(method, load_screened<Lane, Method::kInvertsMembers>(rows, at, dim, to_prefetch));
    if (admitted) member.status = first_fault(gather<Lane>(status, at), member.status);
    return member;
  }

  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_KERNEL Prefetch<Lane> plan_prefetch(
      const MemberRuns<Lane, kPrefetchesAtOnce<Dim>>& runs, Index step, Dim dim) const {
    return runs.plan_prefetch(step, means(dim), covariances(dim), upcoming());
  }

  [[nodiscard]] FUSEGRAD_KERNEL MemberArray<Index> upcoming() const {
    return {groups.upcoming.first, groups.upcoming.stride, 1};
  }

  [[nodiscard]] FUSEGRAD_KERNEL MemberArray<double> means(int dim) const {
    return {rows.mean, rows.mean_stride, dim};
  }

  [[nodiscard]] FUSEGRAD_KERNEL MemberArray<Real> covariances(int dim) const {
    return {rows.cov, rows.cov_stride, dim * dim};
  }
};

/// Finds the bad members ahead of the fold, so that they have no say in a group's angles, gate or weights.
template <class Real>
struct Admit {
  static constexpr KernelTraits kTraits{};

  Members<Real> members;
  bool may_be_unmeasured;
  bool must_invert;
  Real* information;  ///< [N, d, d]: each member's S⁻¹. May be null.

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    const Rows<Lane> rows = tile.rows();
    const auto estimate = may_be_unmeasured ? load_screened<Lane, true>(members.rows, rows, tile.dim)
                                            : load_screened<Lane, false>(members.rows, rows, tile.dim);
    Lane status = estimate.status;
    if (must_invert) {
      const InformationSum::Member<Lane, Dim> member(estimate);
      status = member.status;
      if (information != nullptr) store(information, rows, member.information);
    }
    store_status(members.status, rows, status);
  }
};

/// Gives a good member of a group that failed the group's reason, and completes the weights.
struct FinishMembers {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  const Index* group_of;
  const Status* group_status;
  const Index* group_count;
  Status* status;
  double* weight;  ///< May be null.
  bool equal_weights;

  FUSEGRAD_KERNEL void operator()(Index member) const {
    const Index group = group_of[member];
    if (status[member] == Status::ok) status[member] = group_status[group];
    if (weight == nullptr) return;
    if (status[member] != Status::ok) {
      weight[member] = 0;
    } else if (equal_weights) {
      weight[member] = 1.0 / group_count[group];
    }
  }
};

}  // namespace fusegrad::kernels
