/// Gives each CUDA thread one lane of the steps that the CPU runs on SIMD registers.
#pragma once

#include <cstddef>
#include <optional>

#include "kernels/costs/list.hpp"
#include "kernels/cuda/table.hpp"
#include "kernels/rules/list.hpp"
#include "kernels/steps/evaluate.hpp"
#include "kernels/steps/fold.hpp"
#include "kernels/steps/inherit.hpp"

namespace fusegrad::kernels {

/// This thread's item, or a negative number if it is past the last.
FUSEGRAD_KERNEL Index item_of(Index count) {
  const unsigned item = blockIdx.x * blockDim.x + threadIdx.x;
  return item < static_cast<unsigned>(count) ? static_cast<Index>(item) : -1;
}

template <class Cost, class Real, class Dim>
__global__ void __launch_bounds__(kThreadsPerBlock) evaluate_kernel(const CostJob<Real> job) {
  if (const Index row = item_of(job.count); row >= 0) evaluate<Cost, Real, Dim>(job, row);
}

template <class Rule, class Real, class Dim>
__global__ void __launch_bounds__(kThreadsPerBlock) fold_kernel(const FuseJob<Real> job, const Pass pass) {
  if (const Index run = item_of(pass.run_count); run >= 0) fold<Rule, Real, Dim>(job, pass, run);
}

template <class Real, class Dim>
__global__ void __launch_bounds__(kThreadsPerBlock) inherit_kernel(const FuseJob<Real> job) {
  if (const Index member = item_of(job.groups.member_count); member >= 0) inherit_group_status(job, member);
}

template <class Real, class Dim, class... Cost, class... Rule>
CudaKernels<Real> cuda_kernels(TypeList<Cost...> /*costs*/, TypeList<Rule...> /*rules*/) {
  return {.evaluate = {evaluate_kernel<Cost, Real, Dim>...},
          .fold = {fold_kernel<Rule, Real, Dim>...},
          .inherit = inherit_kernel<Real, Dim>};
}

template <class Dim>
CudaTable cuda_table_for() {
  return {cuda_kernels<double, Dim>(Costs{}, Rules{}), cuda_kernels<float, Dim>(Costs{}, Rules{})};
}

/// Empty unless `dim` has kernels of its own.
std::optional<CudaTable> fixed_size_cuda_table(int dim);

}  // namespace fusegrad::kernels
