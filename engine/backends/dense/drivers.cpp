#include "engine/backends/dense/drivers.hpp"

#include "engine/backends/dense/primitives.hpp"
#include "kernels/list.hpp"

namespace fusegrad::engine {

void run_large(const kernels::Dense& dense, const kernels::Launch& launch, Index begin, Index end) {
  using kernels::Large;
  Large::dense = &dense;
  kernels::with_kernel(launch, [&]<class Kernel, class Real>(const Kernel& kernel, Real) {
    if constexpr (Kernel::kTraits.large && Kernel::kTraits.lanes != kernels::LaneKind::rows) {
      for (Index item = begin; item < end; ++item)
        kernel(kernels::Tile<Real, Large>{Large(launch.dim), item, launch.items, nullptr});
    }
  });
}

}  // namespace fusegrad::engine
