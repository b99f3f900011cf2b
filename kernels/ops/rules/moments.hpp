/// The rules that average the means. They differ only in the covariance that they report.
#pragma once

#include "kernels/ops/rules/rule.hpp"

namespace fusegrad::kernels {

/// Σ mᵢmᵢᵀ − n m̄m̄ᵀ would cancel, so summaries merge by the gap between their means (Chan, Golub and
/// LeVeque). m̄ is held as the first member's mean plus an offset, since rounding m̄ itself would blur
/// a scatter of millimetres at the radius of the Earth.
struct Moments {
  static constexpr bool kInvertsMembers = false;

  bool covariances;  ///< Whether the sum has Σ Sᵢ
  bool scatter;      ///< Whether it has Σ (mᵢ − m̄)(mᵢ − m̄)ᵀ

  template <class Lane, class Dim>
  struct Summary {
    Wide<Lane> count;
    Vector<Wide<Lane>, Dim> centre;
    Vector<Lane, Dim> offset;  ///< m̄ − centre
    Symmetric<Lane, Dim> sum;

    FUSEGRAD_KERNEL explicit Summary(Dim dim)
        : count{}, centre(dim, Wide<Lane>{}), offset(dim, Lane{}), sum(dim, Lane{}) {}

    FUSEGRAD_KERNEL Summary(const Vector<Wide<Lane>, Dim>& mean, const Symmetric<Lane, Dim>& cov)
        : count(widen(constant<Lane>(1))), centre(mean), offset(cov.dim(), Lane{}), sum(cov) {}

    FUSEGRAD_KERNEL void clear(Mask<Lane> lanes) {
      count = select(lanes, Wide<Lane>{}, count);
      fill_where(lanes, sum, Lane{});
    }

    template <class Visitor>
    FUSEGRAD_KERNEL void each_field(Visitor visit) {
      visit(count);
      visit(centre);
      visit(offset);
      visit(sum);
    }
  };

  template <class Lane, class Dim>
  struct Member : Summary<Lane, Dim> {
    Lane status;

    FUSEGRAD_KERNEL Member(const Moments& method, const Estimate<Lane, Dim>& estimate)
        : Summary<Lane, Dim>(estimate.mean, estimate.cov), status(estimate.status) {
      if (!method.covariances) this->sum = Symmetric<Lane, Dim>(estimate.cov.dim(), Lane{});
    }
  };

  template <class Lane, class Dim>
  FUSEGRAD_NOINLINE void merge(Summary<Lane, Dim>& total, const Summary<Lane, Dim>& other) const {
    const Lane ours = narrow<Lane>(total.count);
    const Lane theirs = narrow<Lane>(other.count);
    const Lane share = theirs / max(constant<Lane>(1), ours + theirs);
    total.centre = select(ours == 0, other.centre, total.centre);
    auto gap = narrow<Lane>(other.centre - total.centre) + (other.offset - total.offset);
    fill_where(theirs == 0, gap, Lane{});
    total.offset += share * gap;
    total.sum += other.sum;
    if (scatter) total.sum += (ours * share) * outer(gap);
    total.count = total.count + other.count;
  }

  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_NOINLINE Centred<Lane, Dim> fused(const Summary<Lane, Dim>& total) const {
    const Lane n = divisor(narrow<Lane>(total.count));
    return {.centre = total.centre,
            .offset = total.offset,
            .cov = total.sum / n,
            .status = fault_unless<Lane>(n >= 1, Status::too_few)};
  }

  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL Lane agreement(const Summary<Lane, Dim>& /*total*/,
                                        const Centred<Lane, Dim>& /*fused*/) {
    return constant<Lane>(std::numeric_limits<double>::quiet_NaN());
  }

  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_NOINLINE Evaluation<Lane, Dim> pull_back(const Member<Lane, Dim>& /*member*/,
                                                                  const Membership<Lane, Dim>& in,
                                                                  const Evaluation<Lane, Dim>& loss) const {
    const Lane n = in.fused.count;
    Evaluation<Lane, Dim> result{.value = loss.value,
                                 .grad_mean = loss.grad_mean / n,
                                 .grad_cov = (covariances ? 1 / n : Lane{}) * loss.grad_cov,
                                 .status = loss.status};
    if (scatter) result.grad_mean += (2 / divisor(n)) * (loss.grad_cov * in.residual);
    return result;
  }

  template <class Lane>
  [[nodiscard]] FUSEGRAD_KERNEL Lane divisor(Lane n) const {
    return covariances ? n : n - 1;
  }
};

struct Average {
  static constexpr RuleInfo kInfo{
      .rule = Rule::average, .name = "average", .summary = "average the means, and the covariances"};
  static Moments method(const Fusion& /*fusion*/) { return {.covariances = true, .scatter = false}; }
};

struct Mixture {
  static constexpr RuleInfo kInfo{
      .rule = Rule::mixture, .name = "mixture", .summary = "as average, plus the scatter of the means"};
  static Moments method(const Fusion& /*fusion*/) { return {.covariances = true, .scatter = true}; }
};

struct Sample {
  static constexpr RuleInfo kInfo{
      .rule = Rule::sample, .name = "sample", .summary = "the sample covariance of the means; needs two"};
  static Moments method(const Fusion& /*fusion*/) { return {.covariances = false, .scatter = true}; }
};

}  // namespace fusegrad::kernels
