#ifdef __CUDACC__
#define FUSEGRAD_UNROLLED
#endif
#include "kernels/cuda/team/once.cuh"
// That comes first.
#include "kernels/cuda/choices.hpp"
#include "kernels/cuda/table.hpp"
#include "kernels/cuda/team/cholesky.cuh"
#include "kernels/cuda/team/rows.cuh"
#include "kernels/cuda/tuning.hpp"

namespace fusegrad::kernels {
namespace {

template <class Kernel, class Real, int Size>
__global__ void __launch_bounds__(tuning::team_shape(Size).threads, tuning::team_shape(Size).least_blocks)
    run_in_teams(const __grid_constant__ GridArguments arguments) {
  const std::int64_t item = std::int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  if (item >= arguments.items.count) return;
  arguments.kernel<Kernel>()(
      Tile<Real, Team<Size>>{Team<Size>(arguments.dim), static_cast<Index>(item), arguments.items, nullptr});
}

/// With the smallest team that holds the launch's d.
template <class Kernel, class Real, int Size = tuning::kTeamShapes.front().size>
std::vector<Grid> smallest_team(const Launch& launch) {
  if constexpr (Size > kLargestTeam<Kernel, Real>) {
    return {};
  } else {
    if (launch.dim > Size) return smallest_team<Kernel, Real, 2 * Size>(launch);
    constexpr unsigned kBlock = tuning::team_shape(Size).threads;
    return {{.function = run_in_teams<Kernel, Real, Size>,
             .block = {Size, kBlock / Size},
             .blocks = blocks_for(launch.items.count, kBlock / Size),
             .shared_bytes = sizeof(double) * Team<Size>::kSharedDoubles * kBlock / Size}};
  }
}

}  // namespace

std::vector<Grid> in_teams(const Launch& launch) {
  std::vector<Grid> found;
  with_own_kernel(launch, [&]<class Kernel, class Real>(const Kernel&, Real) {
    found = smallest_team<Kernel, Real>(launch);
  });
  return found;
}

}  // namespace fusegrad::kernels
