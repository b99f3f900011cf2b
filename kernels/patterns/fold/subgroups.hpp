/// The light steps of a fold in two stages. A subgroup is one sender's members of one group. On a GPU it
/// has the number of its first member, so that nobody need wait for a count, and most subgroups are then
/// empty.
#pragma once

#include <cstddef>

#include "kernels/patterns/rows.hpp"

namespace fusegrad::kernels {

template <class Real>
struct Subgroups {
  Groups members;
  FusedRows<Real> fused;
  Status* member_status;
  /// Whether a subgroup of one is its member, bit for bit. A batch of those then needs no first stage.
  bool passes_loners;

  [[nodiscard]] constexpr Index size(Index subgroup) const {
    return members.offsets[subgroup + 1] - members.offsets[subgroup];
  }
  [[nodiscard]] constexpr bool passes(Index subgroup) const { return passes_loners && size(subgroup) == 1; }
};

/// Makes each subgroup's estimate ready to be a member.
template <class Real>
struct EnlistSubgroups {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  Groups groups;
  EstimateRows<Real> members;
  Subgroups<Real> subgroups;
  std::size_t dim;
  bool partial;  ///< As in `FoldJob`
  Index* group_of;
  Index* sort_key;  ///< The group, or one past the last for a subgroup that has no estimate

  FUSEGRAD_KERNEL void operator()(Index subgroup) const {
    const Index first = subgroups.size(subgroup) > 0
                            ? subgroups.members.member_at(subgroups.members.offsets[subgroup])
                            : subgroup;
    Real* cov = subgroups.fused.cov + subgroup * dim * dim;
    for (std::size_t axis = 0; partial && axis < dim; ++axis) {
      if (cov[axis * dim + axis] == 0) cov[axis * dim + axis] = kInfinity<Real>;
    }
    if (subgroups.passes(subgroup)) {
      for (std::size_t k = 0; k < dim; ++k)
        subgroups.fused.mean[subgroup * dim + k] = members.mean[first * dim + k];
      for (std::size_t k = 0; k < dim * dim; ++k) cov[k] = members.cov[first * dim * dim + k];
      subgroups.fused.count[subgroup] = 1;
      subgroups.fused.status[subgroup] = subgroups.member_status[first] = Status::ok;
    }
    group_of[subgroup] = groups.group_of[first];
    sort_key[subgroup] = subgroups.fused.status[subgroup] == Status::ok ? group_of[subgroup] : groups.count;
  }
};

/// Counts the members in the subgroups that a group used.
struct CountSubgroupMembers {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  Groups groups;  ///< The groups, with subgroups as their members
  const Status* subgroup_status;
  const Index* subgroup_count;
  Index* count;

  FUSEGRAD_KERNEL void operator()(Index group) const {
    count[group] = 0;
    for (Index at = groups.offsets[group]; at < groups.offsets[group + 1]; ++at) {
      const Index subgroup = groups.member_at(at);
      if (subgroup_status[subgroup] == Status::ok) count[group] += subgroup_count[subgroup];
    }
  }
};

/// Gives each member the results of its subgroup. Its own fault comes first, and then its subgroup's.
template <class Real>
struct SpreadSubgroups {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  Subgroups<Real> subgroups;
  MemberRows<Real> of_subgroups;
  MemberRows<Real> of_members;
  GradientRows<Real> subgroup_gradients;
  GradientRows<Real> out;
  std::size_t dim;

  FUSEGRAD_KERNEL void operator()(Index member) const {
    const Index subgroup = subgroups.members.group_of[member];
    const Status* status_in_subgroup = subgroups.member_status;
    const bool is_used = status_in_subgroup[member] == Status::ok;
    const auto status_by = [&](const Status* statuses) {
      return is_used ? statuses[subgroup] : status_in_subgroup[member];
    };
    if (of_members.status != nullptr) of_members.status[member] = status_by(of_subgroups.status);
    if (of_members.weight != nullptr)
      of_members.weight[member] =
          is_used ? of_subgroups.weight[subgroup] / subgroups.fused.count[subgroup] : 0;
    if (of_members.nis != nullptr)
      of_members.nis[member] = is_used ? of_subgroups.nis[subgroup] : std::numeric_limits<Real>::quiet_NaN();
    if (of_members.dof != nullptr) of_members.dof[member] = is_used ? of_subgroups.dof[subgroup] : 0;
    if (out.status == nullptr) return;
    if (const Status status = status_by(subgroup_gradients.status);
        status != Status::ok || subgroups.passes(subgroup))
      out.status[member] = status;
    if (subgroups.passes(subgroup)) {
      copy_row(subgroup_gradients.grad_mean, subgroup, out.grad_mean, member, dim);
      copy_row(subgroup_gradients.grad_cov, subgroup, out.grad_cov, member, dim * dim);
    }
    if (out.value != nullptr && is_used) out.value[member] = subgroup_gradients.value[subgroup];
    blank_if_faulty(out, member, dim);
  }

 private:
  static FUSEGRAD_KERNEL void copy_row(const Real* from, Index row, Real* to, Index to_row,
                                       std::size_t size) {
    for (std::size_t k = 0; to != nullptr && k < size; ++k) to[to_row * size + k] = from[row * size + k];
  }
};

}  // namespace fusegrad::kernels
