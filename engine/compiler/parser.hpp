#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "engine/compiler/graph.hpp"
#include "engine/compiler/program.hpp"

namespace fusegrad::engine {

inline constexpr std::size_t kLongestExpression = 4096;
inline constexpr int kDeepestNesting = 64;

/// Adds an expression to the graph, and returns its value. It reads the program's `parameters`, and fills its
/// `parts` and `least_dim`. Throws `CompileError`.
Graph::Id parse(std::string_view source, Graph& graph, Program& program);

using NamedNodes = std::map<std::string, Graph::Id>;

/// Adds a model's right sides to the graph, and returns them by their axes. They may use the `known` numbers,
/// and only the `axes` may be assigned. Throws `CompileError`.
NamedNodes parse_model(std::string_view source, Graph& graph, const NamedNodes& known,
                       const std::vector<std::string>& axes);

/// The names on a model's left sides, whatever else is wrong with it.
std::vector<std::string> assigned_in(std::string_view model);

/// The known name that takes the fewest edits to reach, where a change of letter case is a small one.
const std::string& nearest_name(std::string_view name, const std::vector<std::string>& known);

using ThreeNodes = std::array<Graph::Id, 3>;

/// A state's axes as they look from the frame at that position, with that roll, pitch and yaw. It undoes what
/// a pose does to a message. A part of a position, a rate or an orientation that the state lacks counts as 0.
NamedNodes seen_from(Graph& graph, NamedNodes state, const ThreeNodes& position, const ThreeNodes& angles);

}  // namespace fusegrad::engine
