/// Gives each CUDA thread one lane of the steps that the CPU runs on SIMD registers.
#pragma once

#include <cstddef>
#include <type_traits>

#include "kernels/costs/list.hpp"
#include "kernels/cuda/table.hpp"
#include "kernels/cuda/tuning.hpp"
#include "kernels/cuda/warp.cuh"
#include "kernels/steps/evaluate.hpp"
#include "kernels/steps/list.hpp"
#include "kernels/tape/interpreter.hpp"

namespace fusegrad::kernels {

template <class Dim>
inline constexpr unsigned kThreads = tuning::threads_for(Dim::kCapacity);

FUSEGRAD_KERNEL std::int64_t thread_number() { return std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

// The 1 in the launch bounds keeps ptxas from spilling a register or two to fit one more block.
template <class Cost, class Real, class Dim>
__global__ void __launch_bounds__(kThreads<Dim>, 1) run_cost(const CostJob<Real> job) {
  if (thread_number() < job.count)
    evaluate<Cost, Real, InWarp<Dim>>(job, static_cast<Index>(thread_number()));
}

template <class Step, class Real, class Dim>
__global__ void __launch_bounds__(kThreads<Dim>, 1) run_step(const Work<Real> work, const Index count) {
  using Lane = std::conditional_t<Step::kLanes == LaneKind::simd_float64, double, Real>;
  if (thread_number() < count)
    Step::template run<Lane, InWarp<Dim>>(work, static_cast<Index>(thread_number()), count);
}

template <class Real, class Dim>
__global__ void __launch_bounds__(kThreads<Dim>, 1)
    run_tape(const TapeJob<Real> job, Real* const room, const std::size_t room_each) {
  for (std::int64_t row = thread_number(); row < job.count; row += std::int64_t{gridDim.x} * blockDim.x) {
    interpret<Real, InWarp<Dim>>(job, static_cast<Index>(row), room + thread_number() * room_each);
  }
}

template <class Dim, class... Arguments>
Kernel<Arguments...> shaped(void (*function)(Arguments...)) {
  return {.function = function,
          .threads = kThreads<Dim>,
          .shared_bytes = sizeof(double) * InWarp<Dim>::kSharedPerThread * kThreads<Dim>,
          .capacity = Dim::kCapacity};
}

// Without a function, unless there is a kernel for this fixed size.
template <class Real>
CostKernel<Real> fixed_size_cost_kernel(std::size_t cost, int dim);
template <class Real>
StepKernel<Real> fixed_size_step_kernel(std::size_t step, int dim);

}  // namespace fusegrad::kernels
