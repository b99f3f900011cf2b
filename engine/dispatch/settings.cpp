#include "engine/dispatch/settings.hpp"

#include <algorithm>
#include <limits>
#include <vector>

#include <boost/math/distributions/chi_squared.hpp>

namespace fusegrad::engine {

kernels::Screen screen_of(const Sensors& sensors, int dim, Workspace& workspace) {
  std::vector<std::uint8_t> is_angle(sensors.angles.empty() ? 0 : dim);
  for (const int axis : sensors.angles) is_angle[axis] = 1;
  kernels::Screen screen{.is_angle = workspace.constant(is_angle), .gate = 0};
  if (sensors.gate > 0) {
    screen.gate =
        std::max(quantile(boost::math::chi_squared(dim), sensors.gate), std::numeric_limits<double>::min());
  }
  return screen;
}

kernels::Formula formula_of(const Cost& cost, int dim, const Wanted& wanted, Workspace& workspace) {
  const CostDefinition& definition = CostDefinition::of(cost);
  if (!cost.is_expression()) return {.built_in = definition.built_in(dim, wanted.parameters)};

  const Program& program = *definition.program;
  const Schedule schedule = program.schedule(wanted);
  std::vector<double> numbers = definition.parameters;
  numbers.insert(numbers.end(), program.graph.literals().begin(), program.graph.literals().end());
  std::vector<kernels::BuiltIn> parts;
  parts.reserve(program.parts.size());
  for (std::size_t part = 0; part < program.parts.size(); ++part)
    parts.push_back(CostDefinition::of(definition.part(part)).built_in(dim, wanted.parameters));
  return {.is_expression = true,
          .tape = {.code = workspace.constant(schedule.code),
                   .length = static_cast<int>(schedule.code.size()),
                   .numbers = workspace.constant(numbers),
                   .parts = workspace.constant(parts),
                   .part_count = static_cast<int>(parts.size()),
                   .counts = schedule.counts,
                   .results = schedule.results,
                   .parameter_slopes = workspace.constant(schedule.parameter_slopes),
                   .parts_want_cov = wanted.cov}};
}

}  // namespace fusegrad::engine
