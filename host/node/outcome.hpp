#pragma once

#include <variant>

#include "fusegrad/loss_node.hpp"
#include "host/pipeline/results.hpp"

namespace fusegrad::host {

/// What a cost function has to say to an estimate: nothing, a gradient, or why there is none.
using Outcome = std::variant<std::monostate, Gradient, Status>;

/// Calls a cost function on behalf of `message`. Nothing if it throws, which is counted.
Outcome call(const CostFunction& function, const Estimate& estimate, const InfoView& message,
             const Channel& channel, LossNodeStats& counts);

void fill(ReplyView& reply, const ResultView& result, bool with_time);

/// Returns whether there is anything to send.
bool fill(ReplyView& reply, const Outcome& outcome);

}  // namespace fusegrad::host
