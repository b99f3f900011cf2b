/// Messages that are valid by themselves, but would spoil the result of their group.
#pragma once

#include "host/pipeline/results.hpp"

namespace fusegrad::host {

/// Finds the members of a `robust` fusion that a rate among their axes has moved by over their own σ, by the
/// time of their group's latest. A live job sets them aside as `expired`. Any other throws, and names
/// `motion`.
void check_standing_still(Preprocessor& preprocessor, const MessageBatch& messages, ResultBatch& results);

/// Whether a message's numbers are so extreme that a group's sums would overflow, or lose the other members
/// to rounding. No sensor sends such numbers.
bool is_absurd(const InfoView& message, const Job& job);

}  // namespace fusegrad::host
