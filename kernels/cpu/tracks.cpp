#define FUSEGRAD_UNROLLED
#define FUSEGRAD_FLAT
#include "kernels/cpu/drivers.hpp"
#include "kernels/ops/motion/constant_velocity.hpp"

namespace fusegrad::kernels {

bool run_fixed_track(const Range& range) {
  using General = Filter<AnyLinearModel>;
  if (range.launch.precision != Precision::f64 || range.launch.kernel != Kernels<double>::index_of<General>())
    return false;
  const auto& [job, memory] = *static_cast<const General*>(range.launch.arguments);
  if (!job.measures_positions || job.smooths) return false;
  const Filter<FixedConstantVelocity> kernel{job, memory};
  switch (job.sizes.d()) {
    case 2: run_range<Fixed<2>, double>(kernel, range); return true;
    case 3: run_range<Fixed<3>, double>(kernel, range); return true;
    case 4: run_range<Fixed<4>, double>(kernel, range); return true;
    default: return false;
  }
}

}  // namespace fusegrad::kernels
