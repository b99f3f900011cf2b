#pragma once

#include <numbers>

#include "kernels/ops/rules/information.hpp"

namespace fusegrad::kernels {

/// `nll` through `information` in closed form, for a target that has no covariance.
///
/// Let e be the fused mean less the target. The cost is ½ (eᵀP⁻¹e + log det 2πP), and P⁻¹ = Σ Yᵢ is at hand.
/// A member's gradients are Y e and ½ Y P Y − Y e (Y (r + e/2))ᵀ. That takes less than half the products of
/// the general pull-back, and P is never formed. It needs `keeps_information`.
struct FusedNll : InformationSum {
  /// What all members of a group share.
  template <class Lane, class Dim>
  struct GroupLoss {
    Lane value;
    Vector<Lane, Dim> error;
    Lower<Lane, Dim> root;  ///< W, with WᵀW = P/2
    Lane status;
  };

  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE GroupLoss<Lane, Dim> loss_of(const FusedEstimate<Lane, Dim>& fused,
                                                        const Vector<Lane, Dim>& error, Lane status) {
    const Cholesky sum(fused.cov);
    const Lane volume = constant<Lane>(error.dim() * kLog2Pi) - sum.log_det();
    return {.value = 0.5F * (dot(error, fused.cov * error) + volume),
            .error = error,
            .root = constant<Lane>(std::numbers::sqrt2 / 2) * sum.inverse_root(),
            .status = status};
  }

  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE Evaluation<Lane, Dim> pull_back(const Member<Lane, Dim>& member,
                                                           const Membership<Lane, Dim>& in,
                                                           const GroupLoss<Lane, Dim>& loss) {
    const auto& y = member.information;
    const auto pull = y * loss.error;
    const auto half = product(loss.root, y);
    return {.value = loss.value,
            .grad_mean = pull,
            .grad_cov = less_twice_outer(product<SymmetricShape>(transposed(half), half), pull,
                                         y * (0.5F * residual_of(member, in) + 0.25F * loss.error)),
            .status = loss.status};
  }
};

}  // namespace fusegrad::kernels
