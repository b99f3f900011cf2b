/// Fits a checked call to the numbers of items and groups that it really has.
#pragma once

#include "engine/execute/call.hpp"
#include "engine/memory/arena.hpp"

namespace fusegrad::engine {

/// For a call on the host whose given arrays have new `data` and `rows`, and rows of the same shapes. Works
/// out the rest again, with the `rows` of each result. Returns false if the counts do not fit, and
/// `check_call` then says why. With a `presumed` count, the group numbers are not read, and count as sorted.
[[nodiscard]] bool refit(Call& call, GroupCount groups, Index presumed = 0);

/// If most groups are empty, numbers the others without gaps. The grouping then points into the result.
[[nodiscard]] ScratchVector<Index> close_gaps(Grouping& grouping);

/// Does as `close_gaps`, unless some array of the call has a row for each group. Numbers on a GPU cannot be
/// read, so there the waste is only checked.
[[nodiscard]] ScratchVector<Index> drop_needless_groups(Call& call, bool on_gpu);

}  // namespace fusegrad::engine
