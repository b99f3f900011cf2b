#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <string_view>
#include <vector>

#include "engine/compiler/program.hpp"
#include "fusegrad/cost.hpp"

namespace fusegrad::engine {

/// What a `Cost` holds.
struct CostDefinition {
  /// Each sets one of these.
  struct Wrapper {
    double scale = 1;
    double limit = kNoLimit;
    std::shared_ptr<CostTimer> timer{};

    auto operator<=>(const Wrapper&) const = default;
  };

  static constexpr double kNoLimit = std::numeric_limits<double>::infinity();

  std::size_t index = 0;                     ///< In `costs()`
  std::shared_ptr<const Program> program{};  ///< An expression's, in place of that
  std::vector<double> parameters{};          ///< A built-in cost's one, or those of the program
  std::vector<Wrapper> wrappers{};           ///< Innermost first

  static const CostDefinition& of(const Cost& cost) { return *cost.definition_; }
  [[nodiscard]] Cost cost() const { return Cost(*this); }

  /// The one scale and then limit that all the wrappers amount to.
  [[nodiscard]] Wrapper combined() const;

  /// Built-in cost number `part` of the program, with its parameter.
  [[nodiscard]] Cost part(std::size_t part) const;

  /// A built-in cost, for estimates of this dimension. Its `offset_gradient` is worked out only on request.
  [[nodiscard]] kernels::BuiltIn built_in(int dim, bool with_gradient) const;
  [[nodiscard]] kernels::BuiltIn built_in_part(std::size_t part, int dim, bool with_gradient) const;

  /// Whether it turns a matrix until it converges, which is many times the work of the others.
  [[nodiscard]] bool iterates() const;

  auto operator<=>(const CostDefinition&) const = default;
};

/// Throws `std::invalid_argument`, with the known names, for any other name.
std::size_t cost_index(std::string_view name);

/// A program with a value for each of its parameters.
Cost cost_of(std::shared_ptr<const Program> program, const Parameters& parameters);

}  // namespace fusegrad::engine
