#ifdef __CUDACC__
#define FUSEGRAD_UNROLLED
#endif
#include "kernels/cuda/drivers.cuh"
#include "kernels/cuda/team/cholesky.cuh"
#include "kernels/cuda/team/rows.cuh"

namespace fusegrad::kernels {
namespace {

template <class Kernel, class Real, int Size>
__global__ void __launch_bounds__(tuning::team_shape(Size).threads, tuning::team_shape(Size).least_blocks)
    run_teams(const __grid_constant__ GridArguments arguments) {
  const std::int64_t item = thread_number() / Size;
  if (item >= arguments.items.count) return;
  kernel_in<Kernel>(arguments)(
      Tile<Real, Team<Size>>{Team<Size>(arguments.dim), static_cast<Index>(item), arguments.items, nullptr});
}

/// With the smallest team that holds `dim`.
template <class Kernel, class Real, int Size = tuning::kTeamShapes.front().size>
GridFunction in_teams(int dim) {
  if constexpr (Size < kMaxLaneDim) {
    if (dim > Size) return in_teams<Kernel, Real, 2 * Size>(dim);
  }
  constexpr unsigned kBlock = tuning::team_shape(Size).threads;
  return {.function = run_teams<Kernel, Real, Size>,
          .threads = kBlock,
          .threads_each = Size,
          .shared_bytes = sizeof(double) * Team<Size>::kSharedDoubles * kBlock / Size,
          .capacity = Size};
}

}  // namespace

GridFunction team_function_for(const Launch& launch) {
  GridFunction found;
  with_own_kernel(launch, [&]<class Kernel, class Real>(const Kernel&, Real) {
    if constexpr (kRunsInTeams<Kernel, Real>) found = in_teams<Kernel, Real>(launch.dim);
  });
  return found;
}

}  // namespace fusegrad::kernels
