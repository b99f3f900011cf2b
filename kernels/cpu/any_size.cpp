#include "kernels/cpu/drivers.hpp"
#include "kernels/cpu/unrolled.hpp"

namespace fusegrad::kernels {
namespace {

void run(const Range& range) {
#ifdef FUSEGRAD_FIXED_SIZES
  if (run_fixed_track(range) || run_flat(range) || run_fixed_size(range)) return;
#endif
  with_kernel(range.launch,
              [&]<class Real>(const auto& kernel, Real) { run_range<AnyDim, Real>(kernel, range); });
}

constexpr CpuTable kTable{.run = run, .float64_lanes = kWidth<Register<double>>};

}  // namespace

// The build names this function after the instruction set, and hides every other symbol.
const CpuTable* FUSEGRAD_TABLE_FUNCTION() { return &kTable; }

}  // namespace fusegrad::kernels
