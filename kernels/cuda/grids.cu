#include "kernels/cuda/table.hpp"
#include "kernels/cuda/tuning.hpp"
#include "kernels/list.hpp"

namespace fusegrad::kernels {
namespace {

template <class Kernel>
__global__ void run_rows(const __grid_constant__ GridArguments arguments) {
  const Items& items = arguments.items;
  if (!has_item(items)) return;
  const auto position = static_cast<Index>(thread_number());
  arguments.kernel<Kernel>()(items.list != nullptr ? items.list[position] : position);
}

}  // namespace

std::vector<Grid> grids_for(const Launch& launch) {
  std::vector<Grid> found;
  with_kernel(launch, [&]<class Kernel, class Real>(const Kernel&, Real) {
    static_assert(std::is_trivially_copyable_v<Kernel>);
    if constexpr (Kernel::kTraits.lanes == LaneKind::rows)
      found = {
          {run_rows<Kernel>, {tuning::kCopyThreads}, blocks_for(launch.items.count, tuning::kCopyThreads)}};
  });
  for (const auto policy : {in_warps, along_pairs, along_tracks, frames_in_threads, at_a_fixed_size,
                            in_float64_teams, in_float32_teams, in_crews}) {
    if (found.empty()) found = policy(launch);
  }
  return found;
}

}  // namespace fusegrad::kernels
