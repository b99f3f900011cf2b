#ifdef __CUDACC__
#define FUSEGRAD_UNROLLED
#endif
#include "kernels/cuda/choices.hpp"
#include "kernels/cuda/in_registers.cuh"
#include "kernels/cuda/table.hpp"
#include "kernels/cuda/tuning.hpp"
#include "kernels/sizes.hpp"

namespace fusegrad::kernels {
namespace {

Grid grid_of(void (*function)(GridArguments), const Launch& launch) {
  const unsigned threads = tuning::threads_in_registers(launch.dim);
  return {.function = function,
          .block = {threads},
          .blocks = blocks_for(launch.items.count, threads),
          .shared_bytes = sizeof(double) * shared_per_thread(launch.dim) * threads};
}

}  // namespace

std::vector<Grid> at_a_fixed_size(const Launch& launch) {
  std::vector<Grid> found;
  with_own_kernel(launch, [&]<class Kernel, class Real>(const Kernel&, Real) {
    if constexpr (kHasFixedSizes<Kernel, Real>) {
      with_fixed_size(launch.dim, [&]<int D>(Fixed<D>) {
        found = {grid_of(run_in_registers<Kernel, Real, D, tuning::threads_in_registers(D)>, launch)};
      });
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
               grid_of(nullptr, launch)};
    }
  });
  return found;
}

}  // namespace fusegrad::kernels
