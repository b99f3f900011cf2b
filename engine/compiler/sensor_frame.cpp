#include <string>

#include "engine/compiler/parser.hpp"

namespace fusegrad::engine {
namespace {

/// About one axis, by the angle or by its opposite.
ThreeNodes turned(Graph& g, ThreeNodes v, int axis, Graph::Id angle, bool opposite) {
  const Graph::Id cosine = g.make(Op::cos, angle);
  const Graph::Id sine = g.scale(g.literal(opposite ? -1 : 1), g.make(Op::sin, angle));
  const Graph::Id first = v[(axis + 1) % 3];
  const Graph::Id second = v[(axis + 2) % 3];
  const std::array parts{g.scale(cosine, first), g.scale(sine, second), g.scale(sine, first),
                         g.scale(cosine, second)};
  v[(axis + 1) % 3] = g.subtract(parts[0], parts[1]);
  v[(axis + 2) % 3] = g.add(parts[2], parts[3]);
  return v;
}

/// Rᵀv, for R = Rz(yaw) Ry(pitch) Rx(roll).
ThreeNodes turned_back(Graph& graph, ThreeNodes v, const ThreeNodes& angles) {
  for (const int axis : {2, 1, 0}) v = turned(graph, v, axis, angles[axis], true);
  return v;
}

ThreeNodes orientation_seen_from(Graph& g, const ThreeNodes& own, const ThreeNodes& angles) {
  std::array<ThreeNodes, 3> columns{};
  for (int j = 0; j < 3; ++j) {
    columns[j].fill(g.literal(0));
    columns[j][j] = g.literal(1);
    for (const int axis : {0, 1, 2}) columns[j] = turned(g, columns[j], axis, own[axis], false);
    columns[j] = turned_back(g, columns[j], angles);
  }
  const auto [x, y, z] = columns[0];
  const Graph::Id x_squared = g.scale(x, x);
  const Graph::Id level = g.make(Op::sqrt, g.add(x_squared, g.scale(y, y)));
  return {g.make(Op::atan2, columns[1][2], columns[2][2]), g.make(Op::atan2, g.negate(z), level),
          g.make(Op::atan2, y, x)};
}

}  // namespace

NamedNodes seen_from(Graph& graph, NamedNodes state, const ThreeNodes& position, const ThreeNodes& angles) {
  const auto change = [&](const std::array<std::string, 3>& names, const auto& how) {
    ThreeNodes parts{};
    for (int i = 0; i < 3; ++i) parts[i] = state.contains(names[i]) ? state[names[i]] : graph.literal(0);
    parts = how(parts);
    // The pose may tilt a state in the plane out of it, and the mount must then see that.
    if (state.contains(names[0]) || state.contains(names[1]) || state.contains(names[2])) {
      for (int i = 0; i < 3; ++i) state[names[i]] = parts[i];
    }
  };
  change({"x", "y", "z"}, [&](ThreeNodes v) {
    for (int i = 0; i < 3; ++i) v[i] = graph.subtract(v[i], position[i]);
    return turned_back(graph, v, angles);
  });
  for (const std::string level : {"v", "a"})
    change({level + 'x', level + 'y', level + 'z'},
           [&](const ThreeNodes& v) { return turned_back(graph, v, angles); });
  change({"roll", "pitch", "yaw"},
         [&](const ThreeNodes& own) { return orientation_seen_from(graph, own, angles); });
  return state;
}

}  // namespace fusegrad::engine
