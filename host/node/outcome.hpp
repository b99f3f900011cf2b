#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>

#include "fusegrad/loss_node.hpp"
#include "host/batch/estimate_view.hpp"

namespace fusegrad::host {

/// What a channel has to say to an estimate: nothing, a gradient, or why there is none.
using Outcome = std::variant<std::monostate, Gradient, Status>;

/// The part of `LossNodeStats` that one round of answers adds to.
struct AnswerCounts {
  std::uint64_t gradients = 0;
  std::uint64_t rejections = 0;
  std::uint64_t unremembered = 0;
  std::uint64_t batches = 0;
  std::uint64_t failed_calls = 0;
  std::string last_failure;
};

Outcome outcome_of(const GradientView& result);

/// Calls a cost function on behalf of `message`. Nothing if it throws, which is counted.
Outcome call(const CostFunction& function, const Estimate& estimate, const InfoMessage& message,
             const Channel& channel, AnswerCounts& counts);

}  // namespace fusegrad::host
