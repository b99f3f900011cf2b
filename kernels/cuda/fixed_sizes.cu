#define FUSEGRAD_UNROLLED
#include "kernels/cuda/drivers.cuh"
#include "kernels/sizes.hpp"

namespace fusegrad::kernels {

template <class Real>
CostKernel<Real> fixed_size_cost_kernel(std::size_t cost, int dim) {
  CostKernel<Real> kernel;
  with_fixed_size(dim, [&]<class Dim>(Dim) {
    Costs::visit(cost, [&]<class Cost>(Cost) { kernel = shaped<Dim>(run_cost<Cost, Real, Dim>); });
  });
  return kernel;
}

template <class Real>
StepKernel<Real> fixed_size_step_kernel(std::size_t step, int dim) {
  StepKernel<Real> kernel;
  Steps::visit(step, [&]<class Step>(Step) {
    // The weights keep their numbers in global memory, so here a fixed size would cost only build time.
    if constexpr (Step::kFixedSizes && Step::kLanes == LaneKind::simd)
      with_fixed_size(dim, [&]<class Dim>(Dim) { kernel = shaped<Dim>(run_step<Step, Real, Dim>); });
  });
  return kernel;
}

template CostKernel<double> fixed_size_cost_kernel(std::size_t, int);
template CostKernel<float> fixed_size_cost_kernel(std::size_t, int);
template StepKernel<double> fixed_size_step_kernel(std::size_t, int);
template StepKernel<float> fixed_size_step_kernel(std::size_t, int);

}  // namespace fusegrad::kernels
