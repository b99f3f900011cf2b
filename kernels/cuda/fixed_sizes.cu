#ifdef __CUDACC__
#define FUSEGRAD_UNROLLED
#endif
#include "kernels/cuda/choices.hpp"
#include "kernels/cuda/fixed_size_grid.cuh"
#include "kernels/sizes.hpp"

namespace fusegrad::kernels {

std::vector<Grid> at_a_fixed_size(const Launch& launch) {
  std::vector<Grid> found;
  with_own_kernel(launch, [&]<class Kernel, class Real>(const Kernel&, Real) {
    if constexpr (kHasFixedSizes<Kernel, Real>) {
      with_fixed_size(launch.dim,
                      [&]<int D>(Fixed<D>) { found = {at_size<Kernel, Real, D>(launch.items.count)}; });
    }
  });
  return found;
}

Uncompiled uncompiled_for(const Launch& launch) {
  Uncompiled found{};
  with_kernel(launch, [&]<class Kernel, class Real>(const Kernel& kernel, Real) {
    if constexpr (std::is_same_v<Kernel, Map<Evaluate<>, Real>>) {
      const Formula& formula = kernel.job.formula;
      if (!formula.is_expression || launch.dim > tuning::kMostCompiledDim ||
          formula.tape.length > tuning::kLongestCompiledTape)
        return;
      const std::string real = std::is_same_v<Real, double> ? "double" : "float";
      found = {"run_in_registers<Map<Evaluate<" + std::string(formula.tape_type) + ">, " + real + ">, " +
                   real + ", " + std::to_string(launch.dim) + ", " +
                   std::to_string(tuning::threads_in_registers(launch.dim)) + ">",
               registers_grid(nullptr, launch.dim, launch.items.count)};
    }
  });
  return found;
}

}  // namespace fusegrad::kernels
