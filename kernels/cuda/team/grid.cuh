/// Launches a kernel in teams. A source file includes this ahead of all the kernels.
#pragma once

#include "kernels/cuda/team/once.cuh"
// That comes first.
#include "kernels/cuda/table.hpp"
#include "kernels/cuda/team/cholesky.cuh"
#include "kernels/cuda/team/rows.cuh"
#include "kernels/cuda/tuning.hpp"

namespace fusegrad::kernels {

template <class Kernel, class Real, int Size>
__global__ void __launch_bounds__(tuning::team_shape(Size).threads, tuning::team_shape(Size).least_blocks)
    run_in_teams(const __grid_constant__ GridArguments arguments) {
  const std::int64_t item = std::int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  if (item >= arguments.items.count) return;
  arguments.kernel<Kernel>()(
      Tile<Real, Team<Size>>{Team<Size>(arguments.dim), static_cast<Index>(item), arguments.items, nullptr});
}

/// With the smallest team from `Size` to `Largest` that holds this d. It is empty if none does.
template <class Kernel, class Real, int Largest, int Size = tuning::kTeamShapes.front().size>
std::vector<Grid> smallest_team([[maybe_unused]] int dim, [[maybe_unused]] Index items) {
  if constexpr (Size > Largest) {
    return {};
  } else {
    if (dim > Size) return smallest_team<Kernel, Real, Largest, 2 * Size>(dim, items);
    constexpr unsigned kBlock = tuning::team_shape(Size).threads;
    return {{.function = run_in_teams<Kernel, Real, Size>,
             .block = {Size, kBlock / Size},
             .blocks = blocks_for(items, kBlock / Size),
             .shared_bytes = sizeof(double) * Team<Size>::kSharedDoubles * kBlock / Size}};
  }
}

}  // namespace fusegrad::kernels
