/// The light steps of a fold in two stages. A pool is what one sender says about one group. On a GPU it
/// has the number of its first member, so that nobody need wait for a count, and most pools are then empty.
#pragma once

#include <cstddef>

#include "kernels/patterns/rows.hpp"

namespace fusegrad::kernels {

template <class Real>
struct Pools {
  Groups members;
  FusedRows<Real> fused;
  Status* member_status;
  /// Whether a pool of one is its member, bit for bit. A batch of such pools then needs no first stage.
  bool passes_loners;

  [[nodiscard]] constexpr Index size(Index pool) const {
    return members.offsets[pool + 1] - members.offsets[pool];
  }
  [[nodiscard]] constexpr bool passes(Index pool) const { return passes_loners && size(pool) == 1; }
};

/// Makes each pool's estimate ready to be a member.
template <class Real>
struct EnlistPools {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  Groups groups;
  EstimateRows<Real> members;
  Pools<Real> pools;
  std::size_t dim;
  bool partial;  ///< As in `FoldJob`
  Index* group_of;
  Index* sort_key;  ///< The group, or one past the last for a pool that has no estimate

  FUSEGRAD_KERNEL void operator()(Index pool) const {
    const Index first = pools.size(pool) > 0 ? pools.members.member_at(pools.members.offsets[pool]) : pool;
    Real* cov = pools.fused.cov + pool * dim * dim;
    for (std::size_t axis = 0; partial && axis < dim; ++axis) {
      if (cov[axis * dim + axis] == 0) cov[axis * dim + axis] = kInfinity<Real>;
    }
    if (pools.passes(pool)) {
      for (std::size_t k = 0; k < dim; ++k) pools.fused.mean[pool * dim + k] = members.mean[first * dim + k];
      for (std::size_t k = 0; k < dim * dim; ++k) cov[k] = members.cov[first * dim * dim + k];
      pools.fused.count[pool] = 1;
      pools.fused.status[pool] = pools.member_status[first] = Status::ok;
    }
    group_of[pool] = groups.group_of[first];
    sort_key[pool] = pools.fused.status[pool] == Status::ok ? group_of[pool] : groups.count;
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

  Pools<Real> pools;
  MemberRows<Real> of_pools;
  MemberRows<Real> of_members;
  GradientRows<Real> pool_gradients;
  GradientRows<Real> out;
  std::size_t dim;

  FUSEGRAD_KERNEL void operator()(Index member) const {
    const Index pool = pools.members.group_of[member];
    const Status* status_in_pool = pools.member_status;
    const bool pooled = status_in_pool[member] == Status::ok;
    const auto status_by = [&](const Status* statuses) {
      return pooled ? statuses[pool] : status_in_pool[member];
    };
    if (of_members.status != nullptr) of_members.status[member] = status_by(of_pools.status);
    if (of_members.weight != nullptr)
      of_members.weight[member] = pooled ? of_pools.weight[pool] / pools.fused.count[pool] : 0;
    if (of_members.nis != nullptr)
      of_members.nis[member] = pooled ? of_pools.nis[pool] : std::numeric_limits<Real>::quiet_NaN();
    if (of_members.dof != nullptr) of_members.dof[member] = pooled ? of_pools.dof[pool] : 0;
    if (out.status == nullptr) return;
    if (const Status status = status_by(pool_gradients.status); status != Status::ok || pools.passes(pool))
      out.status[member] = status;
    if (pools.passes(pool)) {
      copy_row(pool_gradients.grad_mean, pool, out.grad_mean, member, dim);
      copy_row(pool_gradients.grad_cov, pool, out.grad_cov, member, dim * dim);
    }
    if (out.value != nullptr && pooled) out.value[member] = pool_gradients.value[pool];
    blank_if_faulty(out, member, dim);
  }

 private:
  static FUSEGRAD_KERNEL void copy_row(const Real* from, Index row, Real* to, Index to_row,
                                       std::size_t size) {
    for (std::size_t k = 0; to != nullptr && k < size; ++k) to[to_row * size + k] = from[row * size + k];
  }
};

}  // namespace fusegrad::kernels
