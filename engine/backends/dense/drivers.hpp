#pragma once

#include "kernels/dense.hpp"
#include "kernels/launch.hpp"

namespace fusegrad::engine {

/// Runs a kernel whose d is above `kernels::kMaxLaneDim`, on the items from `begin` to `end`.
void run_large(const kernels::Dense& dense, const kernels::Launch& launch, Index begin, Index end);

}  // namespace fusegrad::engine
