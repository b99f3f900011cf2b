#define FUSEGRAD_UNROLLED
#include "kernels/cuda/drivers.cuh"
#include "kernels/sizes.hpp"

namespace fusegrad::kernels {

GridFunction fixed_size_function_for(const Launch& launch) {
  GridFunction found;
  with_own_kernel(launch, [&]<class Kernel, class Real>(const Kernel&, Real) {
    if constexpr (kHasFixedSizes<Kernel, Real>)
      with_fixed_size(launch.dim, [&]<class Dim>(Dim) { found = tile_function<Kernel, Real, Dim>(); });
  });
  return found;
}

}  // namespace fusegrad::kernels
