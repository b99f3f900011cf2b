#pragma once

#include <cstddef>
#include <string_view>

#include "engine/compiler/graph.hpp"
#include "engine/compiler/program.hpp"

namespace fusegrad::engine {

inline constexpr std::size_t kLongestExpression = 4096;
inline constexpr int kDeepestNesting = 64;

/// Adds an expression to the graph, and returns its value. It reads the program's `parameters`, and fills its
/// `parts` and `least_dim`. Throws `CompileError`.
Graph::Id parse(std::string_view source, Graph& graph, Program& program);

}  // namespace fusegrad::engine
