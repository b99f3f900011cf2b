/// A thread for each track whose model has a fixed size. The CPU's own formulas compile for it as they are.
#ifdef __CUDACC__
#define FUSEGRAD_UNROLLED
#endif
#include "kernels/cuda/table.hpp"
#include "kernels/cuda/tuning.hpp"
#include "kernels/list.hpp"
#include "kernels/ops/motion/constant_velocity.hpp"
#include "kernels/sizes.hpp"

namespace fusegrad::kernels {
namespace {

/// This kernel's threads lie along y, as crews of one would, since each has its own records and goes round
/// for more tracks.
template <int D>
__global__ void __launch_bounds__(tuning::kTrackThreads, 1)
    run_tracks(const __grid_constant__ GridArguments arguments) {
  const std::int64_t own = std::int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  auto* records = reinterpret_cast<double*>(static_cast<std::byte*>(arguments.memory.start) +
                                            own * arguments.memory.bytes_each);
  const auto& filter = arguments.kernel<Filter<AnyLinearModel>>();
  for (std::int64_t next = own; next < arguments.items.count; next += std::int64_t{gridDim.x} * blockDim.y) {
    const Tile<double, Fixed<D>> tile{Fixed<D>(D), static_cast<Index>(next), arguments.items, records};
    FilterSweeps<FixedConstantVelocity, double, Fixed<D>>(filter.job, filter.memory, tile).run();
  }
}

Grid grid_of(void (*function)(GridArguments), const Launch& launch) {
  return {.function = function,
          .block = {1, tuning::kTrackThreads},
          .blocks = blocks_for(launch.items.count, tuning::kTrackThreads),
          .memory = {.start = nullptr, .bytes_each = launch.scratch.number * sizeof(double), .shelves = {}}};
}

}  // namespace

std::vector<Grid> along_tracks(const Launch& launch) {
  using General = Filter<AnyLinearModel>;
  if (launch.precision != Precision::f64 || launch.kernel != Kernels<double>::index_of<General>()) return {};
  const ScanJob& job = static_cast<const General*>(launch.arguments)->job;
  std::vector<Grid> found;
  with_fixed_size(job.sizes.d(), [&]<int D>(Fixed<D>) {
    if constexpr (D <= kLargestFixedTrack) {
      if (!has_fixed_model(job)) return;
      found.push_back(grid_of(run_tracks<D>, launch));
    }
  });
  return found;
}

}  // namespace fusegrad::kernels
