/// Compiles a model with its Jacobian, and with the pull-back of both.
#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "engine/compiler/program.hpp"

namespace fusegrad::engine {

struct ModelSource {
  enum class Use : std::uint8_t { correction, motion, measurement };

  Use use;
  std::string text;
  std::vector<std::string> axes;
  std::vector<std::string> parameters;
  /// A measurement's. Each is assigned, or else is one of the axes. The other models give their own axes.
  std::vector<std::string> outputs = axes;

  auto operator<=>(const ModelSource&) const = default;
};

/// What a `kernels::ModelTape` points to.
struct CompiledModel {
  kernels::ModelTape sizes{};
  std::vector<double> numbers;
  Allocation forward;
  Allocation backward;
};

/// Compiles a model. The latest models are cached, since a fit calls with the same models again and again.
/// Throws `CompileError`.
std::shared_ptr<const CompiledModel> compile_model(const ModelSource& source);

}  // namespace fusegrad::engine
