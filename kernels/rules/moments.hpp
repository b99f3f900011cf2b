/// The rules that average the means. They differ only in the covariance that they report.
#pragma once

#include "fusegrad/rule.hpp"
#include "kernels/linalg/estimate.hpp"
#include "kernels/linalg/products.hpp"

namespace fusegrad::kernels {

/// `Covariances` says whether the sum has Σ Sᵢ, and `Scatter` whether it has Σ (mᵢ − m̄)(mᵢ − m̄)ᵀ.
///
/// Σ mᵢmᵢᵀ − n m̄m̄ᵀ would cancel, so summaries merge by the gap between their means (Chan, Golub and
/// LeVeque). m̄ is held as the first member's mean plus an offset, since rounding m̄ itself would blur
/// a scatter of millimetres at the radius of the Earth.
template <bool Covariances, bool Scatter>
struct Moments {
  static constexpr bool kByInformation = false;

  template <class Lane, class Dim>
  struct Summary {
    Wide<Lane> count;
    Vector<Wide<Lane>, Dim> centre;
    Vector<Lane, Dim> offset;  ///< m̄ − centre
    Symmetric<Lane, Dim> sum;
    Lane status{};  ///< Always ok: these rules factorise nothing.

    FUSEGRAD_KERNEL explicit Summary(Dim dim)
        : count{}, centre(dim, Wide<Lane>{}), offset(dim, Lane{}), sum(dim, Lane{}) {}

    FUSEGRAD_KERNEL explicit Summary(const Estimate<Lane, Dim>& member)
        : count(widen(constant<Lane>(1))),
          centre(member.mean),
          offset(member.cov.dim(), Lane{}),
          sum(Covariances ? member.cov : Symmetric<Lane, Dim>(member.cov.dim(), Lane{})) {}

    FUSEGRAD_KERNEL void clear(Mask<Lane> lanes) {
      count = select(lanes, Wide<Lane>{}, count);
      fill_where(lanes, sum, Lane{});
    }

    FUSEGRAD_KERNEL void merge(const Summary& other) {
      const Lane ours = narrow<Lane>(count);
      const Lane theirs = narrow<Lane>(other.count);
      const Lane share = theirs / max(constant<Lane>(1), ours + theirs);
      FUSEGRAD_FOR(i, 0, sum.dim()) centre[i] = select(ours == 0, other.centre[i], centre[i]);
      auto gap = narrow<Lane>(other.centre - centre) + (other.offset - offset);
      fill_where(theirs == 0, gap, Lane{});
      offset += share * gap;
      sum += other.sum;
      if constexpr (Scatter) sum += (ours * share) * outer(gap);
      count = count + other.count;
    }

    [[nodiscard]] FUSEGRAD_KERNEL Centred<Lane, Dim> fused() const {
      const Lane divisor = narrow<Lane>(count) - (Covariances ? 0.0F : 1.0F);
      return {.centre = centre,
              .offset = offset,
              .cov = sum / divisor,
              .status = fault_unless<Lane>(divisor >= 1, Status::too_few)};
    }

    template <class Visitor>
    FUSEGRAD_KERNEL void each_field(Visitor visit) {
      visit(count);
      visit(centre);
      visit(offset);
      visit(sum);
    }
  };
};

struct Average : Moments<true, false> {
  static constexpr RuleInfo kInfo{
      .rule = Rule::average, .name = "average", .summary = "average the means, and the covariances"};
};

struct Mixture : Moments<true, true> {
  static constexpr RuleInfo kInfo{
      .rule = Rule::mixture, .name = "mixture", .summary = "as average, plus the scatter of the means"};
};

struct Sample : Moments<false, true> {
  static constexpr RuleInfo kInfo{
      .rule = Rule::sample, .name = "sample", .summary = "the sample covariance of the means; needs two"};
};

}  // namespace fusegrad::kernels
