#define FUSEGRAD_UNROLLED
#include "kernels/cpu/drivers.hpp"
#include "kernels/sizes.hpp"

namespace fusegrad::kernels {

bool run_fixed_size(const Range& range) {
  bool done = false;
  with_kernel(range.launch, [&]<class Kernel, class Real>(const Kernel& kernel, Real) {
    if constexpr (Kernel::kTraits.fixed_sizes) {
      done = with_fixed_size(range.launch.dim, [&]<class Dim>(Dim) {
        if constexpr (!kFlatKernel<Kernel, Real, Dim>) run_range<Dim, Real>(kernel, range);
      });
    }
  });
  return done;
}

}  // namespace fusegrad::kernels
