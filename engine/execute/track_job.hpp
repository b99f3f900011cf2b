#pragma once

#include "engine/execute/call.hpp"
#include "engine/patterns/patterns.hpp"

namespace fusegrad::engine {

/// Runs `track` on a chunk whose arrays are in `arrays`. Those in float32 go through copies in float64.
void run_tracks(const Launcher& launcher, const Call& call, const MapJob& arrays, const Groups& groups);

}  // namespace fusegrad::engine
