#include "kernels/cpu/drivers.hpp"
#include "kernels/cpu/unrolled.hpp"

namespace fusegrad::kernels {
namespace {

void run(const Range& range) {
  if (run_fixed_resume(range)) return;
#ifdef FUSEGRAD_FIXED_SIZES
  if (range.launch.dim > kMaxLaneDim) return run_medium(range);
  if (run_flat(range) || run_fixed_track(range) || run_fixed_conversion(range) || run_fixed_size(range))
    return;
#endif
  with_kernel(range.launch,
              [&]<class Real>(const auto& kernel, Real) { run_range<AnyDim, Real>(kernel, range); });
}

#ifdef FUSEGRAD_FIXED_SIZES
constexpr int kMostDim = kMaxMediumDim;
#else
constexpr int kMostDim = kMaxLaneDim;
#endif

constexpr CpuTable kTable{
    .run = run, .float64_lanes = kWidth<Register<double>>, .most_dim = kMostDim, .dense = eigen_dense};

}  // namespace

// The build names this function after the instruction set, and hides every other symbol.
const CpuTable* FUSEGRAD_TABLE_FUNCTION() { return &kTable; }

}  // namespace fusegrad::kernels
