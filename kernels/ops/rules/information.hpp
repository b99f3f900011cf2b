/// The rules that weigh each member by its information Y = S⁻¹.
#pragma once

#include "kernels/linalg/cholesky.hpp"
#include "kernels/linalg/matrix_products.hpp"
#include "kernels/ops/rules/rule.hpp"

namespace fusegrad::kernels {

/// P = (Σ wᵢYᵢ)⁻¹ and m = c + P Σ wᵢYᵢ (mᵢ − c).
///
/// Any centre c gives the same m, but the rounding error grows with its distance from the members in
/// their own σ: c = 0 is metres wrong on Earth-centred positions in float32. So each axis of c follows
/// the member that has measured that axis best so far, which also takes a single pass. It moves only for
/// half the σ or less, so among members that are alike it stays, and that saves a product.
struct InformationSum {
  static constexpr bool kInvertsMembers = true;

  bool equal_weights = false;      ///< Whether w is 1/n, and not 1
  const double* weight = nullptr;  ///< Each member's w, in place of either

  /// What a member and a summary both have.
  template <class Lane, class Dim>
  struct Part {
    Wide<Lane> count;
    Vector<Wide<Lane>, Dim> centre;
    Vector<Lane, Dim> centre_variance;  ///< ∞ on an axis that no member has measured
    Symmetric<Lane, Dim> information;   ///< Σ wᵢYᵢ

    FUSEGRAD_KERNEL void clear(Mask<Lane> lanes) {
      count = select(lanes, Wide<Lane>{}, count);
      fill_where(lanes, centre_variance, constant<Lane>(kInfinity<Lane>));
      fill_where(lanes, information, Lane{});
    }
  };

  template <class Lane, class Dim>
  struct Summary : Part<Lane, Dim> {
    Vector<Lane, Dim> pull;  ///< Σ wᵢYᵢ (mᵢ − c)

    FUSEGRAD_KERNEL explicit Summary(Dim dim)
        : Part<Lane, Dim>{Wide<Lane>{},
                          {dim, Wide<Lane>{}},
                          {dim, constant<Lane>(kInfinity<Lane>)},
                          {dim, Lane{}}},
          pull(dim, Lane{}) {}

    FUSEGRAD_KERNEL void clear(Mask<Lane> lanes) {
      Part<Lane, Dim>::clear(lanes);
      fill_where(lanes, pull, Lane{});
    }

    template <class Visitor>
    FUSEGRAD_KERNEL void each_field(Visitor visit) {
      visit(this->count);
      visit(this->centre);
      visit(this->centre_variance);
      visit(pull);
      visit(this->information);
    }
  };

  template <class Lane, class Dim>
  struct Member : Part<Lane, Dim> {
    Lane status;

    FUSEGRAD_KERNEL Member(const Estimate<Lane, Dim>& estimate, const Cholesky<Lane, Dim>& s)
        : Part<Lane, Dim>{widen(constant<Lane>(1)), estimate.mean, diagonal(estimate.cov), s.inverse()},
          status(first_fault(estimate.status, s.status(),
                             fault_if_nan(nan_unless_finite(diagonal(this->information))))) {}

    FUSEGRAD_KERNEL explicit Member(const Estimate<Lane, Dim>& estimate)
        : Member(estimate, Cholesky(estimate.cov)) {}

    FUSEGRAD_KERNEL Member(const InformationSum& /*method*/, const Estimate<Lane, Dim>& estimate)
        : Member(estimate) {}
  };

  /// Makes a member count `weight` times, if there are weights.
  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void weigh(Member<Lane, Dim>& member, const Rows<Lane>& rows) const {
    if (weight == nullptr) return;
    const Lane w = gather<Lane>(weight, rows);
    member.information *= w;
    member.centre_variance = member.centre_variance / w;
  }

  /// x − c, and 0 on the axes where x is unmeasured.
  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL Vector<Lane, Dim> offset_of(const Vector<Wide<Lane>, Dim>& x,
                                                     const Vector<Lane, Dim>& variances,
                                                     const Vector<Wide<Lane>, Dim>& centre) {
    const auto offset = [](Lane variance, Wide<Lane> own, Wide<Lane> c) {
      return select(variance < kInfinity<Lane>, narrow<Lane>(own - c), Lane{});
    };
    return on_each_axis(offset, variances, x, centre);
  }

  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE void merge(Summary<Lane, Dim>& total, const Part<Lane, Dim>& other) {
    const auto gives_way = [](Lane ours, Lane theirs) { return theirs < 0.25F * ours; };
    const auto moves = on_each_axis(gives_way, total.centre_variance, other.centre_variance);
    if (any(on_some_axis(moves))) {
      const auto old_centre = total.centre;
      total.centre = select(moves, other.centre, total.centre);
      total.pull += total.information * offset_of(old_centre, total.centre_variance, total.centre);
      total.centre_variance = select(moves, other.centre_variance, total.centre_variance);
    }
    total.pull += other.information * offset_of(other.centre, other.centre_variance, total.centre);
    total.information += other.information;
    total.count = total.count + other.count;
  }

  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL void merge(Summary<Lane, Dim>& total, const Summary<Lane, Dim>& other) {
    merge(total, static_cast<const Part<Lane, Dim>&>(other));
    total.pull += other.pull;
  }

  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_NOINLINE Centred<Lane, Dim> fused(const Summary<Lane, Dim>& total) const {
    const Cholesky sum(total.information);
    const Lane n = narrow<Lane>(total.count);
    Centred<Lane, Dim> result{
        .centre = total.centre,
        .offset = sum.solve(total.pull).x,
        .cov = sum.inverse(),
        .status = first_fault(
            fault_unless<Lane>(n >= 1, Status::too_few),
            fault_unless<Lane>(on_every_axis(measured_axes(total.centre_variance)), Status::unobserved),
            fault_if_nan(nan_unless_finite(diagonal(total.information))), sum.status())};
    if (equal_weights) result.cov *= n;  // They are not known until the good members are counted.
    return result;
  }

  /// With x̄ and P̄ the loss's gradients, and the gain G = Y P: w G x̄, and w G P̄ Gᵀ − w G x̄ (Y r)ᵀ.
  ///
  /// Forming P x̄ and P P̄ P once for the group would be cheaper. But Y on both sides would then multiply their
  /// rounding by κ², and in small units they underflow.
  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_NOINLINE Evaluation<Lane, Dim> pull_back(const Member<Lane, Dim>& member,
                                                                  const Membership<Lane, Dim>& in,
                                                                  const Evaluation<Lane, Dim>& loss) const {
    const Lane w = weight_of(in);
    const auto gain = product(member.information, in.fused.cov);
    const auto pull = w * (gain * loss.grad_mean);
    return {.value = loss.value,
            .grad_mean = pull,
            .grad_cov =
                w * sandwich(gain, loss.grad_cov) - outer(pull, member.information * residual_of(member, in)),
            .status = loss.status};
  }

  /// 0 on the axes that the member has not measured.
  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL Vector<Lane, Dim> residual_of(const Member<Lane, Dim>& member,
                                                       const Membership<Lane, Dim>& in) {
    return only_on(measured_axes(member.centre_variance), in.residual);
  }

  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_KERNEL Lane weight_of(const Membership<Lane, Dim>& in) const {
    if (weight != nullptr) return gather<Lane>(weight, in.member);
    return equal_weights ? 1 / in.fused.count : constant<Lane>(1);
  }
};

struct Information {
  static constexpr RuleInfo kInfo{.rule = Rule::information,
                                  .name = "information",
                                  .summary = "weight by inverse covariance; for independent errors"};
  static InformationSum method(const Fusion& /*fusion*/) { return {}; }
};

}  // namespace fusegrad::kernels
