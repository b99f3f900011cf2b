/// Gives each CUDA thread one lane of the steps that the CPU runs on SIMD registers.
#pragma once

#include <cstddef>
#include <type_traits>

#include "kernels/costs/list.hpp"
#include "kernels/cuda/table.hpp"
#include "kernels/steps/evaluate.hpp"
#include "kernels/steps/list.hpp"

namespace fusegrad::kernels {

/// This thread's item, or a negative number if it is past the last.
FUSEGRAD_KERNEL Index item_of(Index count) {
  const unsigned item = blockIdx.x * blockDim.x + threadIdx.x;
  return item < static_cast<unsigned>(count) ? static_cast<Index>(item) : -1;
}

// The 1 in the launch bounds keeps ptxas from spilling a register or two to fit one more block.
template <class Cost, class Real, class Dim>
__global__ void __launch_bounds__(kThreadsPerBlock, 1) run_cost(const CostJob<Real> job) {
  if (const Index row = item_of(job.count); row >= 0) evaluate<Cost, Real, Dim>(job, row);
}

template <class Step, class Real, class Dim>
__global__ void __launch_bounds__(kThreadsPerBlock, 1) run_step(const Work<Real> work, const Index count) {
  using Lane = std::conditional_t<Step::kLanes == LaneKind::simd_float64, double, Real>;
  if (const Index item = item_of(count); item >= 0) Step::template run<Lane, Dim>(work, item, count);
}

// Null unless there is a kernel for this fixed size.
template <class Real>
CostKernel<Real> fixed_size_cost_kernel(std::size_t cost, int dim);
template <class Real>
StepKernel<Real> fixed_size_step_kernel(std::size_t step, int dim);

}  // namespace fusegrad::kernels
