/// The steps that give each member its gradients, once the fused estimates and the loss are in memory.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "kernels/ops/rules/disagreement.hpp"
#include "kernels/patterns/fold/members.hpp"
#include "kernels/patterns/rows.hpp"

namespace fusegrad::kernels {

/// Stores a member's result, or NaN and the reason: `fault`, else one of the result, else an overflow. It
/// prefetches for the members in `to_prefetch`.
template <class Lane, class Dim>
FUSEGRAD_NOINLINE void store_gradients(const GradientRows<RealOf<Lane>>& out, const Rows<Lane>& rows,
                                       Lane fault, const Evaluation<Lane, Dim>& result,
                                       const Prefetch<Lane>* to_prefetch = nullptr) {
  const int dim = result.grad_mean.dim();
  Lane overflow = nan_unless_finite(result.value);
  if (out.value != nullptr) store<Lane>(out.value, rows, result.value);
  if (out.grad_mean != nullptr) {
    overflow += nan_unless_finite(result.grad_mean);
    if (to_prefetch != nullptr) prefetch<Lane>(out.grad_mean, *to_prefetch, dim, dim);
    store(out.grad_mean, rows, result.grad_mean);
  }
  if (out.grad_cov != nullptr) {
    overflow += nan_unless_finite(result.grad_cov);
    store(out.grad_cov, rows, result.grad_cov, to_prefetch);
  }
  if (!any(!is_ok(fault + result.status + overflow))) [[likely]]
    return store_ok<Lane>(out.status, rows);
  store_status(out.status, rows, first_fault(fault, result.status, fault_if_nan(overflow)));
  blank_if_faulty(out, rows, dim);
}

template <class Lane>
FUSEGRAD_KERNEL void store_group_values(const GradientRows<RealOf<Lane>>& out, const Rows<Lane>& groups,
                                        Lane value, Lane status) {
  if (out.group_value != nullptr) store<Lane>(out.group_value, groups, select(is_ok(status), value, Lane{}));
}

/// Follows a kernel that has stored every result as a good one. Gives each bad member NaN and its reason:
/// `fault`, or else an overflow.
template <class Lane>
FUSEGRAD_CALLED void mark_faults(const GradientRows<RealOf<Lane>> out, const Rows<Lane> rows, Lane fault,
                                 std::size_t dim) {
  using Real = RealOf<Lane>;
  for (int lane = 0; lane < kWidth<Lane>; ++lane) {
    const Index row = rows[lane];
    const auto is_finite = [row](const Real* base, std::size_t size) {
      return base == nullptr ||
             std::all_of(base + row * size, base + (row + 1) * size, [](Real x) { return std::isfinite(x); });
    };
    out.status[row] = status_of(fault, lane);
    if (out.status[row] == Status::ok &&
        !(is_finite(out.value, 1) && is_finite(out.grad_mean, dim) && is_finite(out.grad_cov, dim * dim)))
      out.status[row] = Status::not_finite;
    blank_if_faulty(out, row, dim);
  }
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL FusedEstimate<Lane, Dim> load_fused(const FusedRows<RealOf<Lane>>& from,
                                                    const Rows<Lane>& groups, Dim dim) {
  return {{.mean = load_vector<Wide<Lane>>(from.mean, dim, groups, dim),
           .cov = load_symmetric_part<Lane>(from.cov, dim * dim, groups, dim),
           .status = gather<Lane>(from.status, groups)},
          load_vector<Wide<Lane>>(from.remainder, dim, groups, dim),
          gather<Lane>(from.count, groups)};
}

/// A loss at each group's fused estimate.
template <class Real>
struct GroupLosses {
  const Real* value;  ///< May be null.
  Operand grad_mean;
  Operand grad_cov;
  const Status* status;  ///< May be null.

  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_NOINLINE Evaluation<Lane, Dim> load(const Rows<Lane>& groups, Dim dim) const {
    return {.value = value != nullptr ? gather<Lane>(value, groups) : Lane{},
            .grad_mean = load_vector<Lane>(grad_mean.as<Real>(), grad_mean.stride, groups, dim),
            .grad_cov = load_symmetric_part<Lane>(grad_cov.as<Real>(), grad_cov.stride, groups, dim),
            .status = status != nullptr ? gather<Lane>(status, groups) : Lane{}};
  }
};

/// For a cost that has no gradients at the fused estimate.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Evaluation<Lane, Dim> value_alone(Lane value, Dim dim) {
  return {.value = value, .grad_mean = {dim, Lane{}}, .grad_cov = {dim, Lane{}}, .status = no_fault<Lane>()};
}

/// Returns the members of a later tile, unless they are consecutive. It prefetches their groups and values.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Prefetch<Lane> prefetch_listed(const Tile<Lane, Dim>& tile, const Index* group_of,
                                               const RealOf<Lane>* value) {
  if constexpr (kWidth<Lane> > 1) {
    const Index later = tile.first + 2 * kWidth<Lane>;
    if (tile.items.list == nullptr || later >= tile.items.count) return {};
    const Rows<Lane> rows = look_up(tile.items.list, rows_from<Lane>(later, tile.items.count));
    if (rows.back() - rows.front() == kWidth<Lane> - 1) return {};
    fetch_rows<Lane>(rows, packed(group_of, 1));
    fetch_rows<Lane>(rows, packed(value, 1));
    return {.consecutive = false, .rows = rows};
  }
  return {};
}

/// Takes one member in each lane. Under `Disagreement`, a member's value is its share of the group's cost.
template <class Method, class Real>
struct PullBack {
  static constexpr KernelTraits kTraits{.fixed_sizes = std::is_same_v<Method, InformationSum>};

  Method method;
  Members<Real> members;
  FusedRows<Real> fused_rows;
  GroupLosses<Real> losses;
  GradientRows<Real> out;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    const Dim dim = tile.dim;
    const Rows<Lane> rows = tile.rows();
    const Rows<Lane> groups = look_up(members.groups.group_of, rows);
    const Prefetch<Lane> listed = prefetch_listed(tile, members.groups.group_of, out.value);
    const Prefetch<Lane>* to_prefetch = listed.consecutive ? nullptr : &listed;
    const auto member = members.template load<Lane>(method, rows, dim, to_prefetch);
    const auto fused = load_fused<Lane>(fused_rows, groups, dim);
    const auto in = membership(rows, groups, member.centre, fused);
    store_gradients(out, rows, first_fault(member.status, fused.status),
                    method.pull_back(member, in, loss_of(member, in)), to_prefetch);
  }

 private:
  template <class Member, class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_KERNEL Evaluation<Lane, Dim> loss_of(const Member& member,
                                                              const Membership<Lane, Dim>& in) const {
    const Dim dim = in.residual.dim();
    if constexpr (std::is_same_v<Method, Disagreement>) {
      return value_alone(method.term_of_member(member, in) + method.term_of_group(in.fused) / in.fused.count,
                         dim);
    } else {
      return losses.template load<Lane>(in.group, dim);
    }
  }
};

/// Gives each good member its group's value, and the others NaN.
template <class Real>
struct SpreadValues {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows, .cuda = false};

  const Index* group_of;
  const Real* group_value;
  const Status* status;
  Real* value;

  FUSEGRAD_KERNEL void operator()(Index member) const {
    value[member] =
        status[member] == Status::ok ? group_value[group_of[member]] : std::numeric_limits<Real>::quiet_NaN();
  }
};

/// Replaces each member's share of a cost with its group's total.
template <class Real>
struct ShareTotals {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  const Index* group_of;
  const double* totals;
  GradientRows<Real> out;
  int dim;

  FUSEGRAD_KERNEL void operator()(Index member) const {
    if (out.status[member] != Status::ok) return;
    const double total = totals[group_of[member]];
    out.value[member] = static_cast<Real>(total);
    if (!(std::abs(total) <= kLargest<Real>)) out.status[member] = Status::not_finite;
    blank_if_faulty(out, member, dim);
  }
};

}  // namespace fusegrad::kernels
