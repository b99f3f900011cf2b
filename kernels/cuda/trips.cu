#ifdef __CUDACC__
#define FUSEGRAD_UNROLLED
#endif
#include "kernels/cuda/trip/windows.cuh"
#include "kernels/list.hpp"
#include "kernels/sizes.hpp"

namespace fusegrad::kernels {
namespace {

template <class Real, int D>
Grid grid_of(const WarpTrip<Real>& trip, Index members) {
  const bool is_main_job = trip.loss == Loss::cost && trip.inverts && is_built_in<Nll>(trip.cost.formula);
  return is_main_job ? trips_for<Nll, Real, D>(members)
                     : trips_for<DirectCosts<AtEstimate>, Real, D>(members);
}

}  // namespace

bool has_fixed_size(int dim) {
  return with_fixed_size(dim, [](auto /*size*/) {});
}

std::vector<Grid> in_warps(const Launch& launch) {
  std::vector<Grid> found;
  with_kernel(launch, [&]<class Kernel, class Real>([[maybe_unused]] const Kernel& kernel, Real) {
    if constexpr (std::is_same_v<Kernel, WarpTrip<Real>>)
      with_fixed_size(launch.dim,
                      [&]<int D>(Fixed<D>) { found = {grid_of<Real, D>(kernel, launch.items.count)}; });
  });
  return found;
}

}  // namespace fusegrad::kernels
