#pragma once

#include "engine/execute/call.hpp"

namespace fusegrad::engine {

/// Checks a call's names and motion against its arrays, and fills in the sizes that follow from them: the
/// common axes of `to_common`, and the state of `track`. Throws `std::invalid_argument`.
void check_frames_and_motion(Call& call, const ArrayViews& arrays);

}  // namespace fusegrad::engine
