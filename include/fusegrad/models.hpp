/// Models of your own: assignments to named axes, such as "range = range / (s * cos(bearing))".
/// docs/expressions.md has the language. A mistake in one throws `CompileError`.
#pragma once

#include <string>
#include <vector>

namespace fusegrad {

/// What corrects a sender's messages after its bias and scale, and before a sighting becomes a position.
struct Correction {
  /// One for all, or one for each sender. An empty one changes nothing, and so does the lack of one.
  std::vector<std::string> models{};
  /// The names of the numbers in the input `correct_params`.
  std::vector<std::string> parameters{};
};

}  // namespace fusegrad
