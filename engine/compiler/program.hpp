#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "engine/compiler/differentiate.hpp"

namespace fusegrad::engine {

/// The gradients that a call wants, on one side.
struct Wanted {
  Side side = Side::estimate;
  bool mean = true;
  bool cov = true;
  bool parameters = false;
};

/// The instructions that some results need, and the slot of each result.
struct Allocation {
  std::vector<kernels::Instruction> code;
  kernels::Slots counts{};
  std::vector<int> results;
};

/// `given_slot` says which of the `reserved` slots holds a node before the first instruction, or else is
/// negative.
Allocation allocate_slots(const Graph& graph, const std::vector<Graph::Id>& results, kernels::Slots reserved,
                          const std::function<int(const Graph::Node&)>& given_slot);

/// A compiled expression, for any d and any values of its parameters.
struct Program {
  /// The tape's numbers are their values, and then the graph's literals.
  std::vector<std::string> parameters;
  Graph graph{static_cast<int>(parameters.size())};
  Graph::Id value = Graph::kNone;
  Derivatives at_estimate{};
  Derivatives at_target{};
  Derivatives zero{};
  std::vector<std::size_t> parts{};    ///< The built-in costs that it names, as positions in `costs()`
  std::vector<int> part_parameters{};  ///< The number of each one's parameter, or −1
  int least_dim = 1;
  std::string source{};
  /// Each is made when it is first wanted.
  struct Schedule {
    std::once_flag once;
    Allocation allocation;
  };
  std::unique_ptr<std::array<Schedule, 16>> schedules = std::make_unique<std::array<Schedule, 16>>();

  /// Only what the value and those gradients need. The results are the value, its two gradients, and then the
  /// parameters' gradients.
  [[nodiscard]] const Allocation& schedule(const Wanted& wanted) const;
};

/// Parses and differentiates. Throws `CompileError`.
Program compile_program(std::string_view source, const std::vector<std::string>& parameters);

}  // namespace fusegrad::engine
