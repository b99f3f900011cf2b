#pragma once

#include "fusegrad/cost.hpp"
#include "kernels/ops/rules/information.hpp"

namespace fusegrad::kernels {

/// A group's cost: ½ [Σ log det 2πSᵢ − log det 2πP + Σ rᵢᵀSᵢ⁻¹rᵢ], with P and the residuals rᵢ from
/// `information`. It is the negative log likelihood of the members when the truth is unknown. An unmeasured
/// axis is left out of its member's terms.
///
/// This cost needs `keeps_information`. Y P Y with a rounded P would have an error of u κ², and by
/// substitution it has u κ.
struct Disagreement : InformationSum {
  static constexpr CostInfo kInfo{.name = "disagreement",
                                  .summary = "how unlikely a group is, given its own covariances",
                                  .of_group = true};

  template <class Lane, class Dim>
  struct Member : InformationSum::Member<Lane, Dim> {
    Lane log_volume;

    FUSEGRAD_KERNEL Member(const Estimate<Lane, Dim>& estimate, const Cholesky<Lane, Dim>& s)
        : InformationSum::Member<Lane, Dim>(estimate, s), log_volume(s.log_volume()) {}

    FUSEGRAD_KERNEL Member(const Disagreement& /*method*/, const Estimate<Lane, Dim>& estimate)
        : Member(estimate, Cholesky(estimate.cov)) {}
  };

  /// What a round trip works out once for all members of a group.
  template <class Lane, class Dim>
  struct GroupLoss {
    Cholesky<Lane, Dim> sum;  ///< The factors of Σ Yᵢ
    Lane value;
  };

  /// The term that belongs to no member.
  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL Lane term_of_group(const Cholesky<Lane, Dim>& sum) {
    return 0.5F * (sum.log_det() - constant<Lane>(sum.dim() * kLog2Pi));
  }

  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL Lane term_of_group(const FusedEstimate<Lane, Dim>& fused) {
    return term_of_group(Cholesky(fused.cov));
  }

  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE Lane term_of_member(const Member<Lane, Dim>& member,
                                               const Membership<Lane, Dim>& in) {
    const auto residual = residual_of(member, in);
    return 0.5F * (dot(residual, member.information * residual) + member.log_volume);
  }

  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE Evaluation<Lane, Dim> pull_back(const Member<Lane, Dim>& member,
                                                           const Membership<Lane, Dim>& in,
                                                           const Evaluation<Lane, Dim>& loss) {
    return gradients(member, in, Cholesky(in.fused.cov), loss.value, loss.status);
  }

  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE Evaluation<Lane, Dim> pull_back(const Member<Lane, Dim>& member,
                                                           const Membership<Lane, Dim>& in,
                                                           const GroupLoss<Lane, Dim>& loss) {
    return gradients(member, in, loss.sum, loss.value, no_fault<Lane>());
  }

  /// The fused mean minimises the cost, so its change adds nothing to the gradients.
  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL Evaluation<Lane, Dim> gradients(const Member<Lane, Dim>& member,
                                                         const Membership<Lane, Dim>& in,
                                                         const Cholesky<Lane, Dim>& sum, Lane value,
                                                         Lane status) {
    const auto& y = member.information;
    const auto weighted_residual = y * residual_of(member, in);
    auto gain = full(y);
    sum.solve_in_place(gain);
    return {.value = value,
            .grad_mean = weighted_residual,
            .grad_cov = 0.5F * (y - product<SymmetricShape>(y, gain) - outer(weighted_residual)),
            .status = status};
  }
};

}  // namespace fusegrad::kernels
