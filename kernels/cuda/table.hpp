/// All that the cuda back end sees of its kernels. Each takes one thread for an item.
#pragma once

#include <cstddef>

#include "kernels/work.hpp"

namespace fusegrad::kernels {

/// Two blocks of these fit on a multiprocessor even at 255 registers a thread.
inline constexpr unsigned kThreadsPerBlock = 128;

template <class Real>
using CostKernel = void (*)(CostJob<Real>);

template <class Real>
using StepKernel = void (*)(Work<Real>, Index count);

template <class Real>
CostKernel<Real> cost_kernel(std::size_t cost, int dim);

template <class Real>
StepKernel<Real> step_kernel(std::size_t step, int dim);

}  // namespace fusegrad::kernels
