#pragma once

#include <array>

#include "engine/compiler/parser.hpp"

namespace fusegrad::engine {

using ThreeNodes = std::array<Graph::Id, 3>;

/// A state's axes as they look from the frame at that position, with that roll, pitch and yaw. It undoes what
/// a pose does to a message. A part of a position, a rate or an orientation that the state lacks counts as 0.
NamedNodes seen_from(Graph& graph, NamedNodes state, const ThreeNodes& position, const ThreeNodes& angles);

}  // namespace fusegrad::engine
