#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/tape/tape.hpp"

namespace fusegrad::engine {

/// A compiled expression, for any d and any values of its parameters.
struct Program {
  std::vector<kernels::Instruction> code;
  kernels::Slots counts{};
  kernels::Slots results{};
  std::vector<std::string> parameters;  ///< The tape's numbers are their values, and then the literals.
  std::vector<double> literals;
  std::vector<std::size_t> parts;  ///< The built-in costs that it names, as positions in `costs()`
  int least_dim = 1;
};

/// Parses, differentiates and schedules. Throws `CompileError`.
Program compile_program(std::string_view source, const std::vector<std::string>& parameters);

}  // namespace fusegrad::engine
