#ifdef __CUDACC__
#define FUSEGRAD_UNROLLED
#endif
#include "kernels/cuda/team/grid.cuh"
// That comes first.
#include "kernels/cuda/choices.hpp"

namespace fusegrad::kernels {

std::vector<Grid> in_teams(const Launch& launch) {
  std::vector<Grid> found;
  with_own_kernel(launch, [&]<class Kernel, class Real>(const Kernel&, Real) {
    found = smallest_team<Kernel, Real, kLargestTeam<Kernel, Real>>(launch.dim, launch.items.count);
  });
  return found;
}

}  // namespace fusegrad::kernels
