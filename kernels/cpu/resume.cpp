/// Every instruction set has the fixed sizes here, so that a saved state means the same on every machine.
#ifdef FUSEGRAD_FIXED_SIZES
#define FUSEGRAD_UNROLLED
#define FUSEGRAD_FLAT
#endif
#include "kernels/cpu/drivers.hpp"
#include "kernels/ops/motion/constant_velocity.hpp"

namespace fusegrad::kernels {
namespace {

template <class Dim>
void resume(const Resume<FixedConstantVelocity>& kernel, const Range& range) {
#ifdef FUSEGRAD_FIXED_SIZES
  if (range.end - range.begin > 1) return run_range<Dim, double>(kernel, range);
#endif
  run_range<Dim, double, double>(kernel, range);
}

}  // namespace

bool run_fixed_resume(const Range& range) {
  using General = Resume<AnyLinearModel>;
  if (range.launch.precision != Precision::f64 || range.launch.kernel != Kernels<double>::index_of<General>())
    return false;
  const Resume<FixedConstantVelocity> kernel{static_cast<const General*>(range.launch.arguments)->own};
  if (!has_fixed_model(kernel.own->job)) return false;
  switch (kernel.own->job.sizes.d()) {
    case 2: resume<Fixed<2>>(kernel, range); return true;
    case 3: resume<Fixed<3>>(kernel, range); return true;
    default: resume<Fixed<kLargestFixedTrack>>(kernel, range); return true;
  }
}

}  // namespace fusegrad::kernels
