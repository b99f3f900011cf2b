#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <string_view>

namespace fusegrad {

/// How a group of n estimates (mᵢ, Sᵢ) becomes one. m̄ is the average of the means.
enum class Rule : std::uint8_t {
  average,       ///< m̄ and (1/n) Σ Sᵢ.
  mixture,       ///< m̄ and (1/n) Σ [Sᵢ + (mᵢ − m̄)(mᵢ − m̄)ᵀ].
  sample,        ///< m̄ and (1/(n−1)) Σ (mᵢ − m̄)(mᵢ − m̄)ᵀ.
  information,   ///< P Σ Sᵢ⁻¹ mᵢ and P = (Σ Sᵢ⁻¹)⁻¹. Right when the errors are independent.
  intersection,  ///< `information` with weights wᵢ ≥ 0 that sum to 1. Safe under any correlation.
  /// Leaves out gross outliers, makes each sender's members one, fuses the senders by `information`, and
  /// widens P if they still disagree. The input `sender` is optional.
  robust,
};

/// The weights of `intersection`: those that minimise det P or trace P, or 1/n.
enum class Weights : std::uint8_t { det, trace, equal };

struct RuleInfo;

/// A rule with its settings. A `Rule` alone converts to one.
struct Fusion {
  Fusion(Rule chosen_rule, Weights chosen_weights = Weights::det, double chosen_smoothing = 0)
      : rule(chosen_rule), weights(chosen_weights), smoothing(chosen_smoothing) {}

  Rule rule;
  Weights weights;
  /// The exact optimum usually gives some members no weight, and jumps at ties. With a positive value μ
  /// the weights minimise f − μ Σ log wᵢ instead, where f is (log det P)/d or log trace P. That optimum is
  /// unique and smooth, which suits training.
  double smoothing;

  [[nodiscard]] const RuleInfo& info() const;

  /// The largest d that it takes: optimal weights stop at 32.
  [[nodiscard]] int max_dim() const;

  /// Throws `std::invalid_argument` for settings that the rule does not have, or that are out of range.
  void check() const;

  auto operator<=>(const Fusion&) const = default;
};

struct RuleInfo {
  Rule rule;
  std::string_view name;
  std::string_view summary;
  /// Whether the rule adds inverse covariances. Each member must then be positive definite, a member may
  /// leave axes unmeasured, and a group has an agreement.
  bool inverts_members = false;
  /// Whether each member has a weight, which `Fusion::weights` or the input `member_weight` chooses.
  bool weighs_members = false;
  /// Whether the rule pools each sender's members, leaves out outliers and widens its covariance unasked.
  bool is_robust = false;
};

/// Every rule, for menus and help texts.
std::span<const RuleInfo> rules();

/// Throws `std::invalid_argument`, with the known names, for any other name.
Rule rule_named(std::string_view name);

}  // namespace fusegrad
