#include "engine/compiler/program.hpp"

#include <algorithm>
#include <array>

#include "engine/compiler/parser.hpp"
#include "fusegrad/cost.hpp"

namespace fusegrad::engine {
namespace {

using Id = Graph::Id;

/// Numbers, vectors or matrices. A slot is used again once nothing will read it, which keeps a tape in cache.
struct Bank {
  int count = 0;
  std::vector<int> free{};

  int take() {
    if (free.empty()) return count++;
    const int slot = free.back();
    free.pop_back();
    return slot;
  }
};

/// The last node that reads each one. It is `kNone` for those that no result needs.
std::vector<Id> last_uses(const Graph& graph, const std::vector<Id>& results) {
  std::vector<Id> last(graph.size(), Graph::kNone);
  for (const Id result : results) last[result] = graph.size();
  for (Id id = graph.size() - 1; id >= 0; --id) {
    for (const Id operand : {graph[id].a, graph[id].b}) {
      if (operand != Graph::kNone && last[id] != Graph::kNone) last[operand] = std::max(last[operand], id);
    }
  }
  return last;
}

/// Where a part has left this result of its own. Negative for any other node.
int slot_from_part(const Graph::Node& node) {
  const kernels::Slots slots = kernels::slots_of_part(node.index);
  switch (node.op) {
    case Op::part_value: return slots.number;
    case Op::part_parameter_gradient: return slots.number + 1;
    case Op::part_grad_mean: return slots.vector;
    case Op::part_grad_cov: return slots.matrix;
    default: return -1;
  }
}

}  // namespace

Allocation allocate_slots(const Graph& graph, const std::vector<Id>& results, kernels::Slots reserved,
                          const std::function<int(const Graph::Node&)>& given_slot) {
  const std::vector<Id> last = last_uses(graph, results);
  std::array banks{Bank{reserved.number}, Bank{reserved.vector}, Bank{reserved.matrix}};
  const auto bank_of = [&](Id id) -> Bank& { return banks[std::min(static_cast<int>(graph.kind(id)), 2)]; };
  std::vector<int> slots(graph.size());
  Allocation tape;
  for (Id id = 0; id < graph.size(); ++id) {
    slots[id] = given_slot(graph[id]);
    if (last[id] == Graph::kNone || slots[id] >= 0) continue;
    const auto [op, a, b, index] = graph[id];
    slots[id] = bank_of(id).take();
    const int first = a != Graph::kNone ? slots[a] : 0;
    tape.code.push_back(
        {.op = op, .out = slots[id], .a = first, .b = b != Graph::kNone ? slots[b] : first, .i = index});
    for (const Id operand : {a, b != a ? b : Graph::kNone}) {
      if (operand != Graph::kNone && last[operand] == id) bank_of(operand).free.push_back(slots[operand]);
    }
  }
  tape.counts = {banks[0].count, banks[1].count, banks[2].count};
  for (const Id result : results) tape.results.push_back(slots[result]);
  return tape;
}

const Allocation& Program::schedule(const Wanted& wanted) const {
  std::size_t number = 0;
  for (const bool bit : {wanted.side == Side::target, wanted.mean, wanted.cov, wanted.parameters})
    number = 2 * number + (bit ? 1 : 0);
  Schedule& own = (*schedules)[number];
  std::call_once(own.once, [&] {
    const Derivatives& side = wanted.side == Side::estimate ? at_estimate : at_target;
    std::vector results{value, (wanted.mean ? side : zero).grad_mean, (wanted.cov ? side : zero).grad_cov};
    if (wanted.parameters)
      results.insert(results.end(), side.parameter_gradients.begin(), side.parameter_gradients.end());
    own.allocation = allocate_slots(graph, results, kernels::slots_of_part(static_cast<int>(parts.size())),
                                    slot_from_part);
  });
  return own.allocation;
}

Program compile_program(std::string_view source, const std::vector<std::string>& parameters) {
  Program program{.parameters = parameters, .source = std::string(source)};
  program.value = parse(source, program.graph, program);
  for (const std::size_t part : program.parts) {
    const auto found = std::ranges::find(parameters, costs()[part].parameter);
    program.part_parameters.push_back(found != parameters.end() ? static_cast<int>(found - parameters.begin())
                                                                : -1);
  }
  program.at_estimate = differentiate(program.graph, program.value, Side::estimate, program.part_parameters);
  program.at_target = differentiate(program.graph, program.value, Side::target, program.part_parameters);
  program.zero = zero_derivatives(program.graph);
  return program;
}

}  // namespace fusegrad::engine
