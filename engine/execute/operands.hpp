#pragma once

#include "engine/execute/call.hpp"
#include "engine/execute/chunks.hpp"

namespace fusegrad::engine {

/// A chunk's part of each of a call's arrays, where its back end can reach it. An input that the caller left
/// out has its stand-in, and so has an output's gradient if the call pulls back. Statuses always have an
/// array.
MapJob place_operands(const Call& call, const Chunk& chunk, Workspace& workspace);

/// One row for all, with `diagonal` on the diagonal of a matrix, or as every entry of anything else.
kernels::Operand stand_in(const Call& call, const kernels::Port& port, VarType type, double diagonal,
                          Workspace& workspace);

}  // namespace fusegrad::engine
