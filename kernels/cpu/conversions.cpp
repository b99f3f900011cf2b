/// `to_common` at the smallest sizes, for messages that have no frames. A calibration runs it twice for each
/// evaluation.
#define FUSEGRAD_UNROLLED
#define FUSEGRAD_FLAT
#include "kernels/cpu/drivers.hpp"

namespace fusegrad::kernels {
namespace {

template <int D>
struct WithoutFrames : Fixed<D> {
  static constexpr bool kHasNoFrames = true;
  using Fixed<D>::Fixed;
};

bool is_frameless(const MapJob& job) {
  return job.sizes[Extent::pose] + job.sizes[Extent::mount] + job.sizes[Extent::lever] == 0 &&
         !job.has_sightings && !job.has_turns && job.models.corrections == nullptr;
}

}  // namespace

bool run_fixed_conversion(const Range& range) {
  using Kernel = Map<ToCommon, double>;
  if (range.launch.precision != Precision::f64 || range.launch.kernel != Kernels<double>::index_of<Kernel>())
    return false;
  const auto& kernel = *static_cast<const Kernel*>(range.launch.arguments);
  switch (is_frameless(kernel.job) ? range.launch.dim : 0) {
    case 2: run_range<WithoutFrames<2>, double>(kernel, range); return true;
    case 3: run_range<WithoutFrames<3>, double>(kernel, range); return true;
    default: return false;
  }
}

}  // namespace fusegrad::kernels
