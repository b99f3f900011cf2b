/// The rules that weigh each member by its information Y = S⁻¹.
#pragma once

#include "kernels/linalg/cholesky.hpp"
#include "kernels/linalg/matrix_products.hpp"
#include "kernels/ops/rules/rule.hpp"

namespace fusegrad::kernels {

/// Rounding can take a sum of squares below 0, and an overflow can make it NaN.
template <class Lane>
FUSEGRAD_KERNEL Lane as_chi_squared(Lane sum) {
  return select(abs(sum) < kInfinity<Lane>, max(Lane{}, sum), constant<Lane>(kInfinity<Lane>));
}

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
  bool partial = false;            ///< As in `FoldJob`
  bool keeps_information = false;  ///< Whether the fused estimate has Σ wᵢYᵢ in place of its covariance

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
    Vector<Lane, Dim> information_vector;  ///< Σ wᵢYᵢ (mᵢ − c)
    Lane squares{};                        ///< Σ wᵢ (mᵢ − c)ᵀYᵢ (mᵢ − c)

    FUSEGRAD_KERNEL explicit Summary(Dim dim)
        : Part<Lane, Dim>{Wide<Lane>{},
                          {dim, Wide<Lane>{}},
                          {dim, constant<Lane>(kInfinity<Lane>)},
                          {dim, Lane{}}},
          information_vector(dim, Lane{}) {}

    FUSEGRAD_KERNEL void clear(Mask<Lane> lanes) {
      Part<Lane, Dim>::clear(lanes);
      fill_where(lanes, information_vector, Lane{});
      squares = select(lanes, Lane{}, squares);
    }

    template <class Visitor>
    FUSEGRAD_KERNEL void each_field(Visitor visit) {
      visit(this->count);
      visit(this->centre);
      visit(this->centre_variance);
      visit(information_vector);
      visit(this->information);
      visit(squares);  // Last, since only `agreement` needs it
    }
  };

  template <class Lane, class Dim>
  struct Member : Part<Lane, Dim> {
    Lane status;

    FUSEGRAD_KERNEL Member(const Estimate<Lane, Dim>& estimate, const Cholesky<Lane, Dim>& s)
        : Part<Lane, Dim>{widen(constant<Lane>(1)), estimate.mean, diagonal(estimate.cov), s.inverse()},
          status(first_fault(estimate.status, s.status(),
                             fault_if_nan(nan_unless_finite(diagonal(this->information))))) {}

    FUSEGRAD_KERNEL Member(const Estimate<Lane, Dim>& estimate, const Symmetric<Lane, Dim>& inverse,
                           Lane fault)  // NOLINT(modernize-pass-by-value): a lane has nothing to move
        : Part<Lane, Dim>{widen(constant<Lane>(1)), estimate.mean, diagonal(estimate.cov), inverse},
          status(fault) {}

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

  /// Returns the other's centre less the total's.
  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE Vector<Lane, Dim> merge(Summary<Lane, Dim>& total, const Part<Lane, Dim>& other) {
    const auto gives_way = [](Lane ours, Lane theirs) { return theirs < 0.25F * ours; };
    const auto moves = on_each_axis(gives_way, total.centre_variance, other.centre_variance);
    // At the smallest sizes, moving costs less than a branch that is hard to predict.
    if ((kWidth<Lane> > 1 && Dim::kCapacity <= 3) || any(on_some_axis(moves))) {
      const auto old_centre = total.centre;
      total.centre = select(moves, other.centre, total.centre);
      const auto shift = offset_of(old_centre, total.centre_variance, total.centre);
      total.squares += dot(shift, total.information_vector);
      total.information_vector += total.information * shift;
      total.squares += dot(shift, total.information_vector);
      total.centre_variance = select(moves, other.centre_variance, total.centre_variance);
    }
    const auto offset = offset_of(other.centre, other.centre_variance, total.centre);
    const auto weighted_offset = other.information * offset;
    total.information_vector += weighted_offset;
    total.squares += dot(offset, weighted_offset);
    total.information += other.information;
    total.count = total.count + other.count;
    return offset;
  }

  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL void merge(Summary<Lane, Dim>& total, const Summary<Lane, Dim>& other) {
    const auto offset = merge(total, static_cast<const Part<Lane, Dim>&>(other));
    total.information_vector += other.information_vector;
    total.squares += other.squares + 2 * dot(offset, other.information_vector);
  }

  /// With `partial`, the total's information becomes ∞ on the axes that nobody has measured.
  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_NOINLINE Centred<Lane, Dim> fused(Summary<Lane, Dim>& total) const {
    const auto known = measured_axes(total.centre_variance);
    const Lane unobserved = partial ? Lane{} : fault_unless<Lane>(on_every_axis(known), Status::unobserved);
    const Lane overflow = fault_if_nan(nan_unless_finite(diagonal(total.information)));
    if (partial)
      set_diagonal(total.information,
                   only_on(known, diagonal(total.information), constant<Lane>(kInfinity<Lane>)));
    const Cholesky sum(total.information);
    const Lane n = narrow<Lane>(total.count);
    Centred<Lane, Dim> result{.centre = total.centre,
                              .offset = sum.solve(total.information_vector).x,
                              .cov = keeps_information ? total.information : sum.inverse(),
                              .status = first_fault(fault_unless<Lane>(n >= 1, Status::too_few), unobserved,
                                                    overflow, sum.status())};
    if (equal_weights) result.cov *= n;  // The weights are not known until the good members are counted.
    return result;
  }

  /// Σ rᵢᵀYᵢrᵢ. With a weight for each member it is 0, and `AgreementSummands` are added to it.
  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_KERNEL Lane agreement(const Summary<Lane, Dim>& total,
                                               const Centred<Lane, Dim>& fused) const {
    return weight != nullptr ? Lane{}
                             : as_chi_squared(total.squares - dot(total.information_vector, fused.offset));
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
    const auto grad_mean = w * (gain * loss.grad_mean);
    return {.value = loss.value,
            .grad_mean = grad_mean,
            .grad_cov = w * sandwich(gain, loss.grad_cov) -
                        outer(grad_mean, member.information * residual_of(member, in)),
            .status = loss.status};
  }

  /// The loss's gradient at one member's w, with the others held: (G x̄)ᵀr − trace(G P̄ P).
  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE Lane weight_gradient(const Symmetric<Lane, Dim>& y,
                                                const Vector<Lane, Dim>& residual,
                                                const Symmetric<Lane, Dim>& p,
                                                const Vector<Lane, Dim>& grad_mean,
                                                const Symmetric<Lane, Dim>& grad_cov) {
    const auto gain = product(y, p);
    return dot(gain * grad_mean, residual) - dot(gain, product(p, grad_cov));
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
                                  .summary = "weight by inverse covariance; for independent errors",
                                  .inverts_members = true};
  static InformationSum method(const Fusion& /*fusion*/) { return {}; }
};

}  // namespace fusegrad::kernels
