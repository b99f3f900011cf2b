/// Teams take the longest to compile, so each precision has a file, and the two are built side by side.
#pragma once

#ifdef __CUDACC__
#define FUSEGRAD_UNROLLED
#endif
#include "kernels/cuda/team/grid.cuh"
// That comes first.
#include "kernels/cuda/choices.hpp"

namespace fusegrad::kernels {

/// Empty for a launch in another precision.
template <class Wanted>
std::vector<Grid> in_teams_of(const Launch& launch) {
  std::vector<Grid> found;
  with_own_kernel(launch, [&]<class Kernel, class Real>(const Kernel&, Real) {
    if constexpr (std::is_same_v<Real, Wanted>)
      found = smallest_team<Kernel, Real, kLargestTeam<Kernel, Real>>(launch.dim, launch.items.count);
  });
  return found;
}

}  // namespace fusegrad::kernels
