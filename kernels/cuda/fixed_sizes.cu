#define FUSEGRAD_UNROLLED
#include "kernels/cuda/drivers.cuh"
#include "kernels/sizes.hpp"

namespace fusegrad::kernels {

/// The weights and expressions keep their numbers in global memory, so a fixed size would gain them little.
GridFunction fixed_size_function_for(const Launch& launch) {
  GridFunction found;
  with_kernel(launch, [&]<class Kernel, class Real>(const Kernel& kernel, Real) {
    const auto choose = [&]<class Chosen>(const Chosen&) {
      with_fixed_size(launch.dim, [&]<class Dim>(Dim) { found = tile_function<Chosen, Real, Dim>(); });
    };
    if constexpr (std::is_same_v<Kernel, Map<Evaluate<>, Real>>) {
      with_own_cost<Costs>(kernel, choose);
    } else if constexpr (Kernel::kTraits.cuda && Kernel::kTraits.fixed_sizes &&
                         Kernel::kTraits.lanes == LaneKind::simd) {
      choose(kernel);
    }
  });
  return found;
}

}  // namespace fusegrad::kernels
