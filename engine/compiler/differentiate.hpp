#pragma once

#include "engine/compiler/graph.hpp"

namespace fusegrad::engine {

struct Derivatives {
  Graph::Id grad_mean;
  Graph::Id grad_cov;
};

/// Adds the nodes that compute a number's gradients, in reverse mode.
Derivatives differentiate(Graph& graph, Graph::Id value);

}  // namespace fusegrad::engine
