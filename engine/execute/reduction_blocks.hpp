/// Runs the calls that cannot go to a back end as they are: those over pairs, and those with a gradient that
/// is a sum, because several items share its input.
///
/// Such a call is cut into blocks. A block's items each get a row of their own for every gradient, and those
/// rows are summed where the caller's arrays are. So memory stays bounded, and since a block's size follows
/// from the arrays' shapes alone, neither threads nor chunks change a bit of the sums.
#pragma once

#include <optional>

#include "engine/execute/call.hpp"
#include "engine/execute/router.hpp"

namespace fusegrad::engine {

bool needs_blocks(const Call& call);
void run_in_blocks(Router& router, const std::optional<Stream>& stream, const Call& call);

}  // namespace fusegrad::engine
