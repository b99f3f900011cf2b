#include "engine/execute/settings.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <string>
#include <vector>

#include <boost/math/distributions/chi_squared.hpp>

#include "engine/execute/rotations.hpp"

namespace fusegrad::engine {
namespace {

/// Spells a tape as a type of kernels/cuda/compiled.cuh.
std::string tape_type(const Allocation& schedule, const std::vector<std::size_t>& parts) {
  const auto add = [](std::string& list, const char* name, auto first, auto... rest) {
    list += (list.empty() ? "" : ",") + std::string(name) + '<' + std::to_string(first);
    ((list += ',' + std::to_string(rest)), ...);
    list += '>';
  };
  std::string slots;
  add(slots, "KnownSlots", schedule.counts.number, schedule.counts.vector, schedule.counts.matrix);
  add(slots, "KnownSlots", schedule.results[0], schedule.results[1], schedule.results[2]);
  std::string costs;
  for (std::size_t part = 0; part < parts.size(); ++part) add(costs, "KnownPart", part, parts[part]);
  std::string code;
  for (const auto& [op, out, a, b, i] : schedule.code) add(code, "Known", static_cast<int>(op), out, a, b, i);
  return "KnownTape<" + slots + ",TypeList<" + costs + ">,TypeList<" + code + ">>";
}

}  // namespace

double gate_limit(double probability, int axes) {
  return std::max(quantile(boost::math::chi_squared(axes), probability), std::numeric_limits<double>::min());
}

kernels::Screen screen_of(const Call& call, Workspace& workspace) {
  const Sensors& sensors = call.operation().sensors;
  const std::vector<int>& angles = call.step->space.angles();
  const double gate = sensors.gate > 0 ? gate_limit(sensors.gate, call.sizes.d()) : 0;
  if (angles.empty()) return {.gate = gate};
  ScratchVector<std::uint8_t> is_angle(call.sizes.d());
  for (const int axis : angles) is_angle[axis] = 1;
  if (has_rotation(call) && call.declaration->takes_motion) {
    for (const int axis : frame_axes(call.step->space).angles.axis) is_angle[axis] = 0;
  }
  return {.is_angle = workspace.usual_constant(is_angle), .gate = gate};
}

const kernels::FrameAxes* frame_of(const Call& call, Workspace& workspace) {
  const StateSpace& space = call.step->space;
  kernels::FrameAxes frame = frame_axes(space);
  ScratchVector<int> in_order(call.sizes.d());
  std::iota(in_order.begin(), in_order.end(), 0);
  frame.place = space.has_names() ? workspace.constant(space.place()) : workspace.constant(in_order);
  return workspace.constant(std::array{frame});
}

kernels::Motion motion_of(const Call& call, Workspace& workspace) {
  return {workspace.constant(call.layout->axes), call.layout->order,
          std::min(call.operation().motion.max_age, std::numeric_limits<double>::max())};
}

kernels::Formula formula_of(const Cost& cost, int dim, const Wanted& wanted, Workspace& workspace) {
  const CostDefinition& definition = CostDefinition::of(cost);
  if (!cost.is_expression()) return {.built_in = definition.built_in(dim, wanted.parameters)};

  const Program& program = *definition.program;
  const Allocation& schedule = program.schedule(wanted);
  const auto gradient_slots = std::span(schedule.results).subspan(3);
  ScratchVector<double> numbers(definition.parameters.begin(), definition.parameters.end());
  numbers.insert(numbers.end(), program.graph.literals().begin(), program.graph.literals().end());
  ScratchVector<kernels::BuiltIn> parts;
  parts.reserve(program.parts.size());
  for (std::size_t part = 0; part < program.parts.size(); ++part)
    parts.push_back(definition.built_in_part(part, dim, wanted.parameters));
  return {.is_expression = true,
          .tape = {.code = workspace.constant(schedule.code),
                   .length = static_cast<int>(schedule.code.size()),
                   .numbers = workspace.constant(numbers),
                   .parts = workspace.constant(parts),
                   .part_count = static_cast<int>(parts.size()),
                   .counts = schedule.counts,
                   .results = {schedule.results[0], schedule.results[1], schedule.results[2]},
                   .parameter_gradients = workspace.constant(gradient_slots),
                   .parts_want_cov = wanted.cov},
          .tape_type =
              workspace.queue() != nullptr ? workspace.keep(tape_type(schedule, program.parts)) : nullptr};
}

}  // namespace fusegrad::engine
