/// A call's settings and arrays in the form that kernels take, in a chunk's memory.
#pragma once

#include "engine/api/cost_definition.hpp"
#include "engine/execute/call.hpp"
#include "engine/execute/chunks.hpp"
#include "engine/memory/workspace.hpp"
#include "kernels/jobs.hpp"

namespace fusegrad::engine {

/// The largest squared Mahalanobis distance over so many axes that passes a gate.
double gate_limit(double probability, int axes);

/// Returns the call's screen, whose angles are counted among the common axes.
kernels::Screen screen_of(const Call& call, Workspace& workspace);

const kernels::FrameAxes* frame_of(const Call& call, Workspace& workspace);

/// For estimates that are whole states.
kernels::Motion motion_of(const Call& call, Workspace& workspace);

/// A cost that gives those gradients.
kernels::Formula formula_of(const Cost& cost, int dim, const Wanted& wanted, Workspace& workspace);

/// A chunk's part of each of a call's arrays, where its back end can reach it. An input that the caller left
/// out has its stand-in, and so has an output's gradient if the call pulls back. Statuses always have an
/// array.
MapJob place_operands(const Call& call, const Chunk& chunk, Workspace& workspace);

/// Gives a cost's job the default T, unless it has one. Returns whether it had.
bool fill_in_target_cov(const Call& call, MapJob& job, Workspace& workspace);

/// One row for all, with `diagonal` on the diagonal of a matrix, or as every entry of anything else.
kernels::Operand stand_in(const Call& call, const kernels::Port& port, VarType type, double diagonal,
                          Workspace& workspace);

}  // namespace fusegrad::engine
