#include "kernels/cuda/drivers.cuh"

namespace fusegrad::kernels {

// These keep their matrices in local memory, which the driver reserves for every thread that the GPU can
// hold. The smaller size spares the usual dimensions most of that.
using Small = UpTo<12>;
using Big = UpTo<kMaxLaneDim>;

template <class Real>
CostKernel<Real> cost_kernel(std::size_t cost, int dim) {
  CostKernel<Real> kernel = fixed_size_cost_kernel<Real>(cost, dim);
  if (kernel != nullptr) return kernel;
  Costs::visit(cost, [&]<class Cost>(Cost) {
    kernel = run_cost<Cost, Real, Small>;
    if (dim > Small::kCapacity) kernel = run_cost<Cost, Real, Big>;
  });
  return kernel;
}

template <class Real>
StepKernel<Real> step_kernel(std::size_t step, int dim) {
  StepKernel<Real> kernel = fixed_size_step_kernel<Real>(step, dim);
  if (kernel != nullptr) return kernel;
  Steps::visit(step, [&]<class Step>(Step) {
    kernel = run_step<Step, Real, Small>;
    if (dim > Small::kCapacity) kernel = run_step<Step, Real, Big>;
  });
  return kernel;
}

template CostKernel<double> cost_kernel(std::size_t, int);
template CostKernel<float> cost_kernel(std::size_t, int);
template StepKernel<double> step_kernel(std::size_t, int);
template StepKernel<float> step_kernel(std::size_t, int);

}  // namespace fusegrad::kernels
