#include "kernels/cuda/drivers.cuh"

namespace fusegrad::kernels {
namespace {

static_assert(tuning::kLaunchShapes.back().most_dim == kMaxLaneDim);

// Every thread of a team stores the same scalar, which the thread sanitizer would take for a race.
#ifdef FUSEGRAD_THREAD_SANITIZER
constexpr bool kHasTeams = false;
#else
constexpr bool kHasTeams = true;
#endif

/// With the smallest capacity that holds `dim`.
template <class Kernel, class Real>
GridFunction with_capacity([[maybe_unused]] int dim) {
#ifndef FUSEGRAD_ONE_SIZE  // Sanitizer builds, which are slow to compile
  using Small = UpTo<tuning::kLaunchShapes.end()[-2].most_dim>;
  if (dim <= Small::kCapacity) return tile_function<Kernel, Real, Small>();
#endif
  return tile_function<Kernel, Real, UpTo<kMaxLaneDim>>();
}

}  // namespace

GridFunction function_for(const Launch& launch) {
  GridFunction found;
#ifndef FUSEGRAD_ONE_SIZE
  found = fixed_size_function_for(launch);
#endif
  if constexpr (kHasTeams) {
    if (found.function == nullptr) found = team_function_for(launch);
  }
  if (found.function != nullptr) return found;
  with_own_kernel(launch, [&]<class Kernel, class Real>(const Kernel&, Real) {
    if constexpr (Kernel::kTraits.lanes == LaneKind::rows) {
      found = {.function = run_rows<Kernel>, .threads = tuning::kCopyThreads};
    } else if constexpr (Kernel::kTraits.cuda && !(kHasTeams && kRunsInTeams<Kernel, Real>)) {
      found = with_capacity<Kernel, Real>(launch.dim);
    }
  });
  return found;
}

}  // namespace fusegrad::kernels
