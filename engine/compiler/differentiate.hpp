#pragma once

#include <span>
#include <vector>

#include "engine/compiler/graph.hpp"

namespace fusegrad::engine {

/// The nodes of a cost's gradients on one side.
struct Derivatives {
  Graph::Id grad_mean = Graph::kNone;
  Graph::Id grad_cov = Graph::kNone;
  std::vector<Graph::Id> parameter_gradients{};  ///< Only the target's side has them.
};

/// Gradients of 0.
Derivatives zero_derivatives(Graph& graph);

/// Adds the nodes that compute a number's gradients, in reverse mode. `part_parameters` has the number of
/// each part's parameter, or −1 where it has none or keeps its default.
Derivatives differentiate(Graph& graph, Graph::Id value, Side side, std::span<const int> part_parameters);

}  // namespace fusegrad::engine
