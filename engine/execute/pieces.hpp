/// Runs a fold on a large batch of structs that hold their own group numbers.
///
/// Collecting the numbers first would bring each struct from memory twice, which takes half as long again.
/// So the batch is cut into pieces of whole groups. While one piece runs, its kernels prefetch the numbers of
/// the next. That needs numbers that never fall, which is known only at the end.
#pragma once

#include <cstddef>

#include "engine/execute/call.hpp"
#include "engine/execute/router.hpp"

namespace fusegrad::engine {

/// Group numbers with gaps between them.
struct SpacedNumbers {
  const Index* first;
  std::size_t stride;

  Index operator[](std::size_t member) const { return first[member * stride]; }
};

/// Returns how many groups there are if the numbers never fall. It is 0 if pieces do not suit the call, whose
/// arguments have their rows, but which has not been refitted.
Index count_for_pieces(const Call& call, SpacedNumbers numbers);

/// Runs a call that has been refitted for that count, and collects the numbers in its `group` argument.
/// Returns false if they do fall, or the back end is not the cpu. The call must then run in the usual way.
bool run_in_pieces(Router& router, const Call& call, SpacedNumbers numbers);

}  // namespace fusegrad::engine
