#define FUSEGRAD_UNROLLED
#define FUSEGRAD_FLAT
#include "kernels/cpu/simd.hpp"

namespace fusegrad::kernels {

/// So that a track gets the same bits by itself as in a register.
template <>
FUSEGRAD_KERNEL double Lanes<double>::log(double x) {
  return Lanes<Register<double>>::log(x - Register<double>{})[0];
}

}  // namespace fusegrad::kernels

#include "kernels/cpu/drivers.hpp"
#include "kernels/ops/motion/constant_velocity.hpp"

namespace fusegrad::kernels {
namespace {

/// A register that is nearly empty costs as much as a full one, so a few long tracks go one at a time.
template <class Dim>
void run_tracks(const Filter<FixedConstantVelocity>& kernel, const Range& range) {
  const auto length = [&](Index item) {
    const Index* offsets = kernel.job.groups.offsets + range.launch.items.list[min(item, range.end - 1)];
    return item < range.end ? offsets[1] - offsets[0] : 0;
  };
  Launch own = range.launch;
  own.items.count = range.end;  // So that no tile reaches into the next range
  Index first = range.begin;
  for (; first < range.end && dwarfs(length(first), length(first + 2)); ++first) {
    const LoneTrack* lone = first == 0 ? kernel.lone : nullptr;
    run_range<Dim, double, double>(
        Filter<FixedConstantVelocity>{kernel.job, lone != nullptr ? lone->memory : kernel.memory},
        {own, first, first + 1, lone != nullptr ? lone->records : range.scratch});
  }
  run_range<Dim, double>(kernel, {own, first, range.end, range.scratch});
}

}  // namespace

bool run_fixed_track(const Range& range) {
  using General = Filter<AnyLinearModel>;
  if (range.launch.precision != Precision::f64 || range.launch.kernel != Kernels<double>::index_of<General>())
    return false;
  const auto& [job, memory, lone] = *static_cast<const General*>(range.launch.arguments);
  if (!has_fixed_model(job)) return false;
  const Filter<FixedConstantVelocity> kernel{job, memory, lone};
  switch (job.sizes.d()) {
    case 2: run_tracks<Fixed<2>>(kernel, range); return true;
    case 3: run_tracks<Fixed<3>>(kernel, range); return true;
    case 4: run_tracks<Fixed<4>>(kernel, range); return true;
    default: return false;
  }
}

}  // namespace fusegrad::kernels
