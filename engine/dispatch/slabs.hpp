/// Runs the calls that cannot go to a back end as they are: those over pairs, and those with a gradient that
/// is a sum, because several items share its input.
///
/// Such a call is cut into slabs. A slab's items each get a row of their own for every gradient, and those
/// rows are summed where the caller's arrays are. So memory stays bounded, and since a slab's size follows
/// from the arrays' shapes alone, neither threads nor chunks change a bit of the sums.
#pragma once

#include <optional>

#include "engine/dispatch/call.hpp"
#include "engine/dispatch/router.hpp"

namespace fusegrad::engine {

bool needs_slabs(const Call& call);
void run_in_slabs(Router& router, const std::optional<Stream>& stream, const Call& call);

}  // namespace fusegrad::engine
