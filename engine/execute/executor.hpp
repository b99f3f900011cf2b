#pragma once

#include <optional>
#include <span>

#include "engine/execute/call.hpp"
#include "engine/execute/router.hpp"

namespace fusegrad::engine {

/// Picks a back end for calls on one batch, and runs them all on each chunk of it. With a stream, their
/// arrays are on that GPU. Each gradient must have a row for each item or group.
void execute(Router& router, const std::optional<Stream>& stream, std::span<const Call> calls);

}  // namespace fusegrad::engine
