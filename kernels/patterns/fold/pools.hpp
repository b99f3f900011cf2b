/// The light steps of a fold in two stages. A pool is what one sender says about one group, and has the
/// number of its first member. So there are as many pools as members, and most are empty.
#pragma once

#include <cstddef>

#include "kernels/patterns/rows.hpp"

namespace fusegrad::kernels {

/// Makes each pool's estimate ready to be a member.
template <class Real>
struct EnlistPools {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  Groups groups;
  FusedRows<Real> pools;
  std::size_t dim;
  bool partial;     ///< As in `FoldJob`
  Index* group_of;  ///< One past the last group, for a pool that has no estimate

  FUSEGRAD_KERNEL void operator()(Index pool) const {
    group_of[pool] = pools.status[pool] == Status::ok ? groups.group_of[pool] : groups.count;
    for (std::size_t axis = 0; partial && axis < dim; ++axis) {
      Real& variance = pools.cov[(pool * dim + axis) * dim + axis];
      if (variance == 0) variance = kInfinity<Real>;
    }
  }
};

/// Counts the members in the pools that a group used.
struct CountPooled {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  Groups groups;  ///< Of pools
  const Status* pool_status;
  const Index* pool_count;
  Index* count;

  FUSEGRAD_KERNEL void operator()(Index group) const {
    count[group] = 0;
    for (Index at = groups.offsets[group]; at < groups.offsets[group + 1]; ++at) {
      const Index pool = groups.member_at(at);
      if (pool_status[pool] == Status::ok) count[group] += pool_count[pool];
    }
  }
};

/// Gives each member the results of its pool. Its own fault comes first, and then its pool's.
template <class Real>
struct SpreadPools {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  const Index* pool_of;
  const Index* pool_count;
  const Status* status_in_pool;
  MemberRows<Real> of_pools;
  MemberRows<Real> of_members;
  GradientRows<Real> pool_gradients;
  GradientRows<Real> out;
  std::size_t dim;

  FUSEGRAD_KERNEL void operator()(Index member) const {
    const Index pool = pool_of[member];
    const bool pooled = status_in_pool[member] == Status::ok;
    const auto status_by = [&](const Status* statuses) {
      return pooled ? statuses[pool] : status_in_pool[member];
    };
    if (of_members.status != nullptr) of_members.status[member] = status_by(of_pools.status);
    if (of_members.weight != nullptr)
      of_members.weight[member] = pooled ? of_pools.weight[pool] / pool_count[pool] : 0;
    if (of_members.nis != nullptr)
      of_members.nis[member] = pooled ? of_pools.nis[pool] : std::numeric_limits<Real>::quiet_NaN();
    if (of_members.freedom != nullptr) of_members.freedom[member] = pooled ? of_pools.freedom[pool] : 0;
    if (out.status == nullptr) return;
    if (const Status status = status_by(pool_gradients.status); status != Status::ok)
      out.status[member] = status;
    if (out.value != nullptr && pooled) out.value[member] = pool_gradients.value[pool];
    blank_if_faulty(out, member, dim);
  }
};

}  // namespace fusegrad::kernels
