#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "fusegrad/plan.hpp"
#include "host/pipeline/results.hpp"

namespace fusegrad::host {

/// Calls for costs and their gradients that wait to be run. Plain costs of the same messages run together, so
/// that each estimate goes to the engine, and to a GPU, once.
class CostCalls {
 public:
  /// Everything must stay as it is until `run`. `plain_rows` has the rows of a call with no groups,
  /// preprocessing or choice of axes, and is empty for any other. All such rows must be of one
  /// `MessageBatch`.
  void add(Plan plan, ArrayViews arrays, std::span<const Index> plain_rows, ResultBlock& block);

  /// Adds something to do once the blocks are filled.
  void then(std::function<void()> action) { actions_.push_back(std::move(action)); }

  /// Fills the blocks. Returns how many calls to the engine that took.
  std::size_t run(const Runtime& runtime);

 private:
  struct Call {
    Plan plan;
    ArrayViews arrays;
    std::span<const Index> plain_rows;
    ResultBlock* block;
    Results narrow{};  ///< The results of a call in float32
  };

  std::vector<Call> calls_;
  std::vector<std::function<void()>> actions_;
};

}  // namespace fusegrad::host
