#include "kernels/cuda/drivers.cuh"

namespace fusegrad::kernels {
namespace {

static_assert(tuning::kLaunchShapes.back().most_dim == kMaxLaneDim);

/// `pick(UpTo<capacity>)`, for the smallest capacity that holds `dim`.
template <class Pick>
auto with_capacity(int dim, const Pick& pick) {
#ifndef FUSEGRAD_ONE_SIZE  // Sanitizer builds, which are slow to compile
  using Small = UpTo<tuning::kLaunchShapes.end()[-2].most_dim>;
  if (dim <= Small::kCapacity) return pick(Small(dim));
#endif
  return pick(UpTo<kMaxLaneDim>(dim));
}

}  // namespace

template <class Real>
CostKernel<Real> cost_kernel(std::size_t cost, int dim) {
  CostKernel<Real> kernel;
#ifndef FUSEGRAD_ONE_SIZE
  kernel = fixed_size_cost_kernel<Real>(cost, dim);
  if (kernel.function != nullptr) return kernel;
#endif
  Costs::visit(cost, [&]<class Cost>(Cost) {
    kernel = with_capacity(dim, []<class Dim>(Dim) { return shaped<Dim>(run_cost<Cost, Real, Dim>); });
  });
  return kernel;
}

template <class Real>
StepKernel<Real> step_kernel(std::size_t step, int dim) {
  StepKernel<Real> kernel;
#ifndef FUSEGRAD_ONE_SIZE
  kernel = fixed_size_step_kernel<Real>(step, dim);
  if (kernel.function != nullptr) return kernel;
#endif
  Steps::visit(step, [&]<class Step>(Step) {
    kernel = with_capacity(dim, []<class Dim>(Dim) { return shaped<Dim>(run_step<Step, Real, Dim>); });
  });
  return kernel;
}

/// A tape's values are in global memory, so a fixed size would gain little.
template <class Real>
TapeKernel<Real> tape_kernel(int dim) {
  return with_capacity(dim, []<class Dim>(Dim) { return shaped<Dim>(run_tape<Real, Dim>); });
}

template CostKernel<double> cost_kernel(std::size_t, int);
template CostKernel<float> cost_kernel(std::size_t, int);
template StepKernel<double> step_kernel(std::size_t, int);
template StepKernel<float> step_kernel(std::size_t, int);
template TapeKernel<double> tape_kernel(int);
template TapeKernel<float> tape_kernel(int);

}  // namespace fusegrad::kernels
