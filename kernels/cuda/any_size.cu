#include "kernels/cuda/drivers.cuh"

namespace fusegrad::kernels {
namespace {

static_assert(tuning::kLaunchShapes.back().most_dim == kMaxLaneDim);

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

/// Each built-in cost has a function of its own, which reserves only the local memory that it needs.
GridFunction function_for(const Launch& launch) {
  GridFunction found;
#ifndef FUSEGRAD_ONE_SIZE
  found = fixed_size_function_for(launch);
  if (found.function != nullptr) return found;
#endif
  with_kernel(launch, [&]<class Kernel, class Real>(const Kernel& kernel, Real) {
    const auto choose = [&]<class Chosen>(const Chosen&) { found = with_capacity<Chosen, Real>(launch.dim); };
    if constexpr (Kernel::kTraits.lanes == LaneKind::rows) {
      found = {.function = run_rows<Kernel>, .threads = tuning::kCopyThreads};
    } else if constexpr (Kernel::kTraits.cuda) {
      if (!with_own_cost<Costs>(kernel, choose)) choose(kernel);
    }
  });
  return found;
}

}  // namespace fusegrad::kernels
