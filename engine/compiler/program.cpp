#include "engine/compiler/program.hpp"

#include <algorithm>
#include <array>

#include "engine/compiler/differentiate.hpp"
#include "engine/compiler/parser.hpp"

namespace fusegrad::engine {
namespace {

using Id = Graph::Id;

/// Numbers, vectors or matrices. A slot is used again once nothing will read it, which keeps a tape in cache.
struct Bank {
  int count = 0;
  std::vector<int> free;

  int take() {
    if (free.empty()) return count++;
    const int slot = free.back();
    free.pop_back();
    return slot;
  }
};

/// The last node that reads each one. It is `kNone` for those that no result needs.
std::vector<Id> last_uses(const Graph& graph, const std::array<Id, 3>& results) {
  std::vector<Id> last(graph.size(), Graph::kNone);
  for (const Id result : results) last[result] = graph.size();
  for (Id id = graph.size() - 1; id >= 0; --id) {
    for (const Id operand : {graph[id].a, graph[id].b}) {
      if (operand != Graph::kNone && last[id] != Graph::kNone) last[operand] = std::max(last[operand], id);
    }
  }
  return last;
}

void schedule(const Graph& graph, const std::array<Id, 3>& results, Program& program) {
  const std::vector<Id> last = last_uses(graph, results);
  std::array<Bank, 3> banks;
  const auto bank_of = [&](Id id) -> Bank& { return banks[std::min(static_cast<int>(graph.kind(id)), 2)]; };
  std::vector<int> slots(graph.size());
  for (Id id = 0; id < graph.size(); ++id) {
    if (last[id] == Graph::kNone) continue;
    const auto [op, a, b, index] = graph[id];
    slots[id] = bank_of(id).take();
    const int first = a != Graph::kNone ? slots[a] : 0;
    program.code.push_back(
        {.op = op, .out = slots[id], .a = first, .b = b != Graph::kNone ? slots[b] : first, .i = index});
    for (const Id operand : {a, b != a ? b : Graph::kNone}) {
      if (operand != Graph::kNone && last[operand] == id) bank_of(operand).free.push_back(slots[operand]);
    }
  }
  program.counts = {banks[0].count, banks[1].count, banks[2].count};
  program.results = {slots[results[0]], slots[results[1]], slots[results[2]]};
}

}  // namespace

Program compile_program(std::string_view source, const std::vector<std::string>& parameters) {
  Program program;
  program.parameters = parameters;
  Graph graph(static_cast<int>(parameters.size()));
  const Id value = parse(source, graph, program);
  const auto [grad_mean, grad_cov] = differentiate(graph, value);
  schedule(graph, {value, grad_mean, grad_cov}, program);
  program.literals = graph.literals();
  return program;
}

}  // namespace fusegrad::engine
