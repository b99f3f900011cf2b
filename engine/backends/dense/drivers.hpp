/// Runs the kernels for d above `kernels::kMaxLaneDim`, on the items from `begin` to `end`.
#pragma once

#include <cstddef>

#include "engine/backends/dense/dense.hpp"
#include "kernels/work.hpp"

namespace fusegrad::engine {

template <class Real>
void evaluate_large(const Dense& dense, const kernels::CostJob<Real>& job, Index begin, Index end);

template <class Real>
void step_large(const Dense& dense, std::size_t step, const kernels::Work<Real>& work, Index begin,
                Index end);

}  // namespace fusegrad::engine
