#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace fusegrad {

/// How a group of n estimates (mᵢ, Sᵢ) becomes one. m̄ is the average of the means.
enum class Rule : std::uint8_t {
  average,      ///< m̄ and (1/n) Σ Sᵢ.
  mixture,      ///< m̄ and (1/n) Σ [Sᵢ + (mᵢ − m̄)(mᵢ − m̄)ᵀ].
  sample,       ///< m̄ and (1/(n−1)) Σ (mᵢ − m̄)(mᵢ − m̄)ᵀ.
  information,  ///< P Σ Sᵢ⁻¹ mᵢ and P = (Σ Sᵢ⁻¹)⁻¹. Right when the errors are independent.
};

struct RuleInfo {
  Rule rule;
  std::string_view name;
  std::string_view summary;
};

/// Every rule, for menus and help texts.
std::span<const RuleInfo> rules();

/// Throws `std::invalid_argument`, with the known names, for any other name.
Rule rule_named(std::string_view name);

}  // namespace fusegrad
