#pragma once

#include <compare>
#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace fusegrad {

struct CostInfo {
  std::string_view name;
  std::string_view summary;
  /// A target without a covariance counts as T = `default_target_variance` × I.
  double default_target_variance = 0;
  std::string_view parameter{};  ///< Empty if it has none.
  double default_parameter = 0;  ///< If this is positive, the parameter must be.
  bool of_group = false;         ///< Whether it is the cost of a whole group, with no target.
};

/// Every built-in cost, for menus and help texts. docs/maths.md has their formulas.
std::span<const CostInfo> costs();

/// A built-in cost, such as `Cost("nll")` or `Cost("huber", {{"delta", 3}})`.
class Cost {
 public:
  /// Throws `std::invalid_argument` for a name or parameter that is unknown, or a value out of range.
  explicit Cost(std::string_view name, const std::map<std::string, double>& parameters = {});

  [[nodiscard]] const CostInfo& info() const { return costs()[index_]; }

  /// Its position in `costs()`.
  [[nodiscard]] std::size_t index() const { return index_; }

  [[nodiscard]] double parameter() const { return parameter_; }

  auto operator<=>(const Cost&) const = default;

 private:
  std::size_t index_;
  double parameter_;
};

}  // namespace fusegrad
