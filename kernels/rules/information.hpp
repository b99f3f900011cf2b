#pragma once

#include "fusegrad/rule.hpp"
#include "kernels/linalg/cholesky.hpp"
#include "kernels/linalg/estimate.hpp"
#include "kernels/linalg/products.hpp"

namespace fusegrad::kernels {

/// P = (Σ Yᵢ)⁻¹ and m = c + P Σ Yᵢ (mᵢ − c), with Yᵢ = Sᵢ⁻¹.
///
/// Any centre c gives the same m, but the rounding error grows with its distance from the members in
/// their own σ: c = 0 is metres wrong on Earth-centred positions in float32. So each axis of c follows
/// the member that has measured that axis best so far, which also takes a single pass. It moves only for
/// half the σ or less, so among members that are alike it stays, and that saves a product.
struct Information {
  static constexpr RuleInfo kInfo{.rule = Rule::information,
                                  .name = "information",
                                  .summary = "weight by inverse covariance; for independent errors"};
  static constexpr bool kByInformation = true;

  template <class Lane, class Dim>
  struct Summary {
    Wide<Lane> count;
    Vector<Wide<Lane>, Dim> centre;
    Vector<Lane, Dim> centre_variance;  ///< ∞ on an axis that no member has measured
    Vector<Lane, Dim> pull;             ///< Σ Yᵢ (mᵢ − c)
    Symmetric<Lane, Dim> information;   ///< Σ Yᵢ
    Lane status{};                      ///< Why a single member cannot be used

    FUSEGRAD_KERNEL explicit Summary(Dim dim)
        : count{},
          centre(dim, Wide<Lane>{}),
          centre_variance(dim, constant<Lane>(kInfinity<Lane>)),
          pull(dim, Lane{}),
          information(dim, Lane{}) {}

    FUSEGRAD_KERNEL explicit Summary(const Estimate<Lane, Dim>& member)
        : Summary(member, Cholesky(member.cov)) {}

    FUSEGRAD_KERNEL Summary(const Estimate<Lane, Dim>& member, const Cholesky<Lane, Dim>& s)
        : count(widen(constant<Lane>(1))),
          centre(member.mean),
          centre_variance(diagonal(member.cov)),
          pull(s.dim(), Lane{}),
          information(s.inverse()),
          status(first_fault(s.status(), fault_if_nan(nan_unless_finite(diagonal(information))))) {}

    /// Makes a single member count `weight` times.
    FUSEGRAD_KERNEL void weigh(Lane weight) {
      FUSEGRAD_FOR(k, 0, information.size()) information[k] *= weight;
      FUSEGRAD_FOR(i, 0, pull.dim()) centre_variance[i] /= weight;
    }

    FUSEGRAD_KERNEL void clear(Mask<Lane> lanes) {
      count = select(lanes, Wide<Lane>{}, count);
      fill_where(lanes, centre_variance, constant<Lane>(kInfinity<Lane>));
      fill_where(lanes, pull, Lane{});
      fill_where(lanes, information, Lane{});
    }

    FUSEGRAD_KERNEL void merge(const Summary& other) {
      Mask<Lane> moves = gives_way(other, 0);
      FUSEGRAD_FOR(i, 1, pull.dim()) moves = moves || gives_way(other, i);
      if (any(moves)) move_centre(other);
      Vector<Lane, Dim> offset(pull.dim());
      FUSEGRAD_FOR(i, 0, pull.dim()) {
        offset[i] = select(other.centre_variance[i] < kInfinity<Lane>,
                           narrow<Lane>(other.centre[i] - centre[i]), Lane{});
      }
      pull += other.pull + other.information * offset;
      information += other.information;
      count = count + other.count;
    }

    [[nodiscard]] FUSEGRAD_KERNEL Mask<Lane> gives_way(const Summary& other, int axis) const {
      return other.centre_variance[axis] < 0.25F * centre_variance[axis];
    }

    FUSEGRAD_KERNEL void move_centre(const Summary& other) {
      Vector<Lane, Dim> offset(pull.dim());  // Of the old centre from the new one
      FUSEGRAD_FOR(i, 0, pull.dim()) {
        const Mask<Lane> moves = gives_way(other, i);
        offset[i] = select(moves && centre_variance[i] < kInfinity<Lane>,
                           narrow<Lane>(centre[i] - other.centre[i]), Lane{});
        centre[i] = select(moves, other.centre[i], centre[i]);
        centre_variance[i] = select(moves, other.centre_variance[i], centre_variance[i]);
      }
      pull += information * offset;
    }

    [[nodiscard]] FUSEGRAD_KERNEL Centred<Lane, Dim> fused() const {
      Lane loosest{};
      FUSEGRAD_FOR(i, 0, pull.dim()) loosest = max(loosest, centre_variance[i]);
      const Cholesky total(information);
      return {.centre = centre,
              .offset = total.solve(pull).x,
              .cov = total.inverse(),
              .status = first_fault(fault_unless<Lane>(narrow<Lane>(count) >= 1, Status::too_few),
                                    fault_unless<Lane>(loosest < kInfinity<Lane>, Status::unobserved),
                                    fault_if_nan(nan_unless_finite(diagonal(information))), total.status())};
    }

    template <class Visitor>
    FUSEGRAD_KERNEL void each_field(Visitor visit) {
      visit(count);
      visit(centre);
      visit(centre_variance);
      visit(pull);
      visit(information);
    }
  };
};

/// Runs as `Information`, with each member weighed first.
struct Intersection {
  static constexpr RuleInfo kInfo{.rule = Rule::intersection,
                                  .name = "intersection",
                                  .summary = "covariance intersection; safe under unknown correlation"};
};

}  // namespace fusegrad::kernels
