#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "fusegrad/loss_node.hpp"
#include "host/pipeline/results.hpp"

namespace fusegrad::host {

/// What a cost function has to say to an estimate: nothing, a gradient, or why there is none.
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

/// Calls a cost function on behalf of `message`. Nothing if it throws, which is counted.
Outcome call(const CostFunction& function, const Estimate& estimate, const InfoView& message,
             const Channel& channel, AnswerCounts& counts);

void fill(ReplyView& reply, const ResultView& result, bool with_time);

/// Returns whether there is anything to send.
bool fill(ReplyView& reply, const Outcome& outcome);

}  // namespace fusegrad::host
