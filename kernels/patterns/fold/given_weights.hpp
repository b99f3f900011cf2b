/// The steps for weights that the caller gives.
#pragma once

#include "kernels/patterns/fold/pull_back.hpp"

namespace fusegrad::kernels {

/// Sets aside each member whose weight is no weight, and copies those of the good members.
struct ScreenWeights {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  const double* given;
  Status* status;
  double* weight;

  FUSEGRAD_KERNEL void operator()(Index member) const {
    if (status[member] == Status::ok && !std::isfinite(given[member])) status[member] = Status::not_finite;
    if (status[member] == Status::ok && given[member] < 0) status[member] = Status::malformed;
    weight[member] = status[member] == Status::ok ? given[member] : 0;
  }
};

struct NormaliseWeights {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  const Index* group_of;
  const double* totals;
  double* weight;

  FUSEGRAD_KERNEL void operator()(Index member) const {
    if (weight[member] > 0) weight[member] /= totals[group_of[member]];
  }
};

/// After `PullBack`: the gradient at each given weight. With w̄ the gradients at the normalised weights, that
/// is (w̄ᵢ − Σ wⱼw̄ⱼ) over the total, and Σ wⱼw̄ⱼ = −trace(P̄ P).
template <class Real>
struct PullBackGivenWeights {
  static constexpr KernelTraits kTraits{};

  Members<Real> members;
  FusedRows<Real> fused_rows;
  GroupLosses<Real> losses;
  const double* totals;
  GradientRows<Real> out;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    const Rows<Lane> rows = tile.rows();
    const Rows<Lane> groups = look_up(members.groups.group_of, rows);
    const auto member = members.template load<Lane>(InformationSum{}, rows, tile.dim);
    const auto fused = load_fused<Lane>(fused_rows, groups, tile.dim);
    const auto loss = losses.template load<Lane>(groups, tile.dim);
    const auto residual = InformationSum::residual_of(member, membership(rows, groups, member.centre, fused));
    const Lane grad_share = InformationSum::weight_gradient(member.information, residual, fused.cov,
                                                            loss.grad_mean, loss.grad_cov) +
                            dot(loss.grad_cov, fused.cov);
    const Lane gradient = grad_share / gather<Lane>(totals, groups);
    store<Lane>(out.grad_weight, rows, gradient);
    const Lane status =
        first_fault(gather<Lane>(out.status, rows), fault_if_nan(nan_unless_finite(gradient)));
    store_status(out.status, rows, status);
    if (any(!is_ok(status))) blank_if_faulty(out, rows, tile.dim);
  }
};

}  // namespace fusegrad::kernels
