/// A thread for each estimate that goes to the common frame, at the sizes that are usual.
#ifdef __CUDACC__
#define FUSEGRAD_UNROLLED
#endif
#include <algorithm>

#include "kernels/cuda/frame_parts.cuh"
#include "kernels/cuda/table.hpp"
#include "kernels/cuda/tuning.hpp"
#include "kernels/list.hpp"

namespace fusegrad::kernels {
namespace {

using FrameSizes =
    TypeList<UnderPose<2, 3>, UnderPose<3, 3>, UnderPose<4, 3>, UnderPose<3, 6>, UnderPose<6, 6>>;

template <class Real, class Dim>
__global__ void __launch_bounds__(tuning::kFrameThreads, 1)
    run_frames(const __grid_constant__ GridArguments arguments) {
  if (!has_item(arguments.items)) return;
  arguments.kernel<Map<ToCommon, Real>>()(
      Tile<Real, Dim>{Dim(arguments.dim), static_cast<Index>(thread_number()), arguments.items, nullptr});
}

template <class Dim>
bool has_sizes(const MapJob& job) {
  const auto fits = [&](Extent pose) {
    return job.sizes[pose] == 0 || job.sizes[pose] == Dim::PoseDim::kCapacity;
  };
  return job.sizes.d() == Dim::kCapacity && job.sizes.k() == Dim::kCapacity && fits(Extent::pose) &&
         fits(Extent::mount) && job.sizes[Extent::lever] == 0 && !job.has_turns &&
         job.values[kPort<ToCommon, "sighting_error">].data == nullptr && job.models.corrections == nullptr &&
         (ToCommon::kTakesSightings<Dim> || !job.has_sightings);
}

template <class Real, class... Dims>
std::vector<Grid> first_fitting(TypeList<Dims...> /*sizes*/, const MapJob& job, Index items) {
  void (*function)(GridArguments) = nullptr;
  ((function = function == nullptr && has_sizes<Dims>(job) ? run_frames<Real, Dims> : function), ...);
  if (function == nullptr) return {};
  return {{function, {tuning::kFrameThreads}, blocks_for(items, tuning::kFrameThreads)}};
}

}  // namespace

std::vector<Grid> frames_in_threads(const Launch& launch) {
  std::vector<Grid> found;
  with_kernel(launch, [&]<class Kernel, class Real>([[maybe_unused]] const Kernel& kernel, Real) {
    if constexpr (std::is_same_v<Kernel, Map<ToCommon, Real>>)
      found = first_fitting<Real>(FrameSizes{}, kernel.job, launch.items.count);
  });
  return found;
}

}  // namespace fusegrad::kernels
