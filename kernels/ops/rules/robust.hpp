/// The rule for data that nobody has checked. It is `information`, with a search for outliers before it
/// (patterns/fold/outliers.hpp) and a wider covariance after it if the members still disagree.
#pragma once

#include <cmath>

#include "kernels/ops/rules/information.hpp"

namespace fusegrad::kernels {

/// The 0.999 quantile of χ² for ν ≥ 1 degrees of freedom, to within 1e-13 ν. It is ν + z √(2ν), for the
/// normal quantile z, plus a polynomial in 1/√ν that was fitted to the remainder.
FUSEGRAD_KERNEL double chance_limit(double degrees) {
  constexpr double kRemainder[]{
      -0.1370391934016276, 0.8745360984741154, -2.2355725970136398, 2.8395393341171435, -1.4914139800881083,
      -0.7535907975769371, 2.0734386600274726, -2.0732829650234517, 1.2590466306408232, -0.14135635129109048,
      -0.7470943034705574, 1.2735238162417166, -1.6021129161143313, 0.6190058263707022, 5.699690470504468};
  const double root = std::sqrt(degrees);
  const double reciprocal = 1 / root;
  double remainder = 0;
  for (const double coefficient : kRemainder) remainder = remainder * reciprocal + coefficient;
  return degrees + 4.3702484382660085 * root + remainder;
}

// Chance alone can explain the members past the gate if they are this near, this few, and among others that
// are this honest.
inline constexpr double kFarthestByChance = 4;  ///< Times the gate
inline constexpr Index kFewestForChance = 8;    ///< Members in the group
inline constexpr Index kMembersForOneByChance = 32;
inline constexpr double kMostScatterByChance = 2;  ///< The others' NIS, for each axis

/// The median of χ², by Wilson and Hilferty's approximation.
FUSEGRAD_KERNEL double honest_median(double degrees) {
  const double root = 1 - 2 / (9 * max(degrees, 1.0));
  return max(degrees, 1.0) * root * root * root;
}

/// The factor on the gate. `scatter` is the median NIS of so many `others`, over its honest value. Where that
/// is far above 1, the stated covariances say nothing, and the gate allows for the median's own error too.
FUSEGRAD_KERNEL double gate_scale(double scatter, double others) {
  return scatter > 10 ? scatter * (1 + 12 / others) : max(scatter, 1.0);
}

/// The factor on a group's covariance, as a function of its agreement χ².
struct Widening {
  double factor = 1;
  double log_gradient = 0;  ///< ∂ log factor / ∂χ²

  /// The factor is 1 + max(0, χ² − q)/ν. A covariance that is `already` times that of `information` gets only
  /// what it lacks.
  static FUSEGRAD_KERNEL Widening of(double chi_squared, double degrees, double already) {
    if (degrees < 1 || chi_squared <= degrees) return {};
    const double whole = 1 + (chi_squared - chance_limit(degrees)) / degrees;
    return whole > already ? Widening{whole / already, 1 / (degrees * whole)} : Widening{};
  }
};

/// The pull-back of a fusion whose covariance C = f P has been widened.
struct WidenedSum : InformationSum {
  const Widening* widenings;  ///< [G]

  /// With C in place of P, the plain gradients are f times too large. The agreement Σ rᵢᵀYᵢrᵢ adds its own:
  /// 2 Y r at a member's mean, and −(Y r)(Y r)ᵀ at its covariance.
  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_KERNEL Evaluation<Lane, Dim> pull_back(const Member<Lane, Dim>& member,
                                                                const Membership<Lane, Dim>& in,
                                                                Evaluation<Lane, Dim> loss) const {
    constexpr std::size_t kStride = sizeof(Widening) / sizeof(double);
    const Lane shrink =
        narrow<Lane>(constant<Wide<Lane>>(1) / gather<Wide<Lane>>(&widenings->factor, in.group, kStride));
    const Lane log_gradient = gather<Lane>(&widenings->log_gradient, in.group, kStride);
    const Lane grad_agreement =
        select(log_gradient > 0, log_gradient * dot(loss.grad_cov, in.fused.cov), Lane{});
    loss.grad_mean *= shrink;
    loss.grad_cov *= shrink;
    auto result = InformationSum::pull_back(member, in, loss);
    const auto whitened = member.information * residual_of(member, in);
    const auto scaled = grad_agreement * whitened;
    result.grad_mean += 2.0F * scaled;
    result.grad_cov += outer(-1.0F * scaled, whitened);
    return result;
  }
};

struct Robust {
  static constexpr RuleInfo kInfo{.rule = Rule::robust,
                                  .name = "robust",
                                  .summary = "leave out outliers, pool repeats, and admit disagreement",
                                  .inverts_members = true,
                                  .is_robust = true};
  static InformationSum method(const Fusion& /*fusion*/) { return {}; }
};

}  // namespace fusegrad::kernels
