/// Runs calls that have been checked.
#pragma once

#include <optional>
#include <span>

#include "engine/execute/call.hpp"
#include "engine/execute/router.hpp"
#include "engine/patterns/patterns.hpp"

namespace fusegrad::engine {

/// Picks a back end for calls on one batch, and runs them all on each chunk of it. With a stream, their
/// arrays are on that GPU. Each gradient must have a row for each item or group.
void execute(Router& router, const std::optional<Stream>& stream, std::span<const Call> calls);

/// Runs a call on one chunk of its batch.
void run_chunk(const Launcher& launcher, const Call& call, const Chunk& chunk);

/// Runs a call whole, on a back end that works in the host's memory. It finds any groups that are not given.
void execute_on(const Launcher& launcher, const Call& call, const std::optional<Groups>& groups = {});

/// Returns how much the calls have to do, for the choice of a back end.
Load load_of(std::span<const Call> calls);

/// Whether a call has gaps between its estimates, and takes a way through the kernels that allows none.
bool must_pack(const Call& call, const Backend& backend);

/// Whether the call's cost may have a timer.
inline bool is_timed(const Call& call) { return call.operation().cost && call.cost().is_wrapped(); }

/// A call over pairs, or with a gradient that is a sum, goes to `execute` in blocks.
bool needs_blocks(const Call& call);
void run_in_blocks(Router& router, const std::optional<Stream>& stream, const Call& call);

/// A GPU takes most calls over pairs without blocks. Returns whether it has run this one so.
bool run_pairs_at_once(Router& router, const std::optional<Stream>& stream, const Call& call);

/// The settings of a scan of objects that stand still, each with one sender. It lacks its messages.
ScanJob still_tracks(const Call& call, const kernels::Screen& screen, bool softens, Workspace& workspace);

/// Runs `track` on a chunk whose arrays are in `arrays`. Those in float32 go through copies in float64.
void run_tracks(const Launcher& launcher, const Call& call, const MapJob& arrays, const Groups& groups);

}  // namespace fusegrad::engine
