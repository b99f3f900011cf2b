/// An operation's settings in the form that kernels take, in a chunk's memory.
#pragma once

#include "engine/api/cost_definition.hpp"
#include "engine/execute/call.hpp"
#include "engine/memory/workspace.hpp"
#include "kernels/jobs.hpp"

namespace fusegrad::engine {

/// The largest squared Mahalanobis distance over so many axes that passes a gate.
double gate_limit(double probability, int axes);

/// Its angles are counted among the common axes.
kernels::Screen screen_of(const Call& call, Workspace& workspace);

const kernels::FrameAxes* frame_of(const Call& call, Workspace& workspace);

/// For estimates that are whole states.
kernels::Motion motion_of(const Call& call, Workspace& workspace);

/// A cost that gives those gradients.
kernels::Formula formula_of(const Cost& cost, int dim, const Wanted& wanted, Workspace& workspace);

}  // namespace fusegrad::engine
