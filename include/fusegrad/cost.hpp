#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace fusegrad {

struct CostInfo {
  std::string_view name;
  std::string_view summary;
  /// A target without a covariance counts as T = `default_target_variance` × I.
  double default_target_variance;
};

/// Every built-in cost, for menus and help texts. docs/maths.md has their formulas.
std::span<const CostInfo> costs();

/// A built-in cost: a number computed from an estimate (m, S) and a target (t, T).
class Cost {
 public:
  /// Throws `std::invalid_argument`, with the known names, for any other name.
  explicit Cost(std::string_view name);

  [[nodiscard]] const CostInfo& info() const { return costs()[index_]; }

  /// Its position in `costs()`.
  [[nodiscard]] std::size_t index() const { return index_; }

  bool operator==(const Cost&) const = default;

 private:
  std::size_t index_;
};

}  // namespace fusegrad
