#pragma once

#include <atomic>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace fusegrad {

namespace engine {
struct CostDefinition;
}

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

using Parameters = std::map<std::string, double>;

/// What the engine can evaluate and differentiate: a built-in cost such as `Cost("huber", {{"delta", 3}})`,
/// an expression from `compile`, or either inside wrappers. It is immutable, and cheap to copy.
class Cost {
 public:
  /// Throws `std::invalid_argument` for a name or parameter that is unknown, or a value out of range.
  explicit Cost(std::string_view name, const Parameters& parameters = {});

  /// An expression's name is "expr".
  [[nodiscard]] const CostInfo& info() const;

  /// Returns this cost with other values for some of its parameters. Nothing is compiled again.
  [[nodiscard]] Cost with(const Parameters& parameters) const;

  /// With their values. The gradient `grad_params` has them in this order.
  [[nodiscard]] Parameters parameters() const;

  /// Whether it takes estimates of this dimension. An expression needs every axis that it indexes, and stops
  /// at d = 32.
  [[nodiscard]] bool fits(int dim) const;

  [[nodiscard]] bool is_expression() const;
  [[nodiscard]] bool is_wrapped() const;

  /// What was compiled. It is empty for a built-in cost.
  [[nodiscard]] std::string_view source() const;

  /// The factor and the limit of its outermost wrapper. They are 1 and ∞ unless that scales or clips.
  [[nodiscard]] std::pair<double, double> outermost_wrapper() const;

  /// The cost without its outermost wrapper, and without any. A cost that has none is returned as it is.
  [[nodiscard]] Cost unwrap() const;
  [[nodiscard]] Cost unwrap_all() const;

  std::partial_ordering operator<=>(const Cost& other) const;
  bool operator==(const Cost& other) const { return std::is_eq(*this <=> other); }

 private:
  friend struct engine::CostDefinition;
  explicit Cost(engine::CostDefinition definition);

  std::shared_ptr<const engine::CostDefinition> definition_;
};

struct CompileOptions {
  /// The names that the expression may use, with their values. `nu`, `delta` and `limit` also go to the
  /// built-in costs that it names.
  Parameters parameters{};
};

/// A mistake in an expression. Its message shows the cause, the source and a caret.
class CompileError : public std::invalid_argument {
 public:
  CompileError(std::string_view source, std::size_t column, std::string_view cause);

  /// Counted from 1.
  [[nodiscard]] std::size_t column() const { return column_; }

 private:
  std::size_t column_;
};

/// Turns an expression (docs/expressions.md) into a cost, with its gradients.
///
///     const auto cost = fusegrad::compile("softplus(m[0] - ceiling) + 0.1*kl", {{{"ceiling", 2.5}}});
///
/// This function uses the default context's cache if there is one; `Context::compile` uses that context's.
Cost compile(std::string_view source, const CompileOptions& options = {});

/// Multiplies the cost and its gradients.
Cost scaled(const Cost& cost, double factor);

/// Shortens each estimate's gradient to at most `limit`, and leaves the cost as it is. The length is over
/// all entries of the mean's and the covariance's gradients.
Cost clipped(const Cost& cost, double limit);

struct CostTimer {
  std::atomic<std::uint64_t> calls = 0;
  std::atomic<std::uint64_t> estimates = 0;
  std::atomic<std::int64_t> nanoseconds = 0;  ///< On a GPU stream, only the time to queue the work
};

/// Adds each engine call that evaluates the cost to `timer`, by the context's clock.
Cost timed(const Cost& cost, std::shared_ptr<CostTimer> timer);

}  // namespace fusegrad
