#define FUSEGRAD_UNROLLED
#define FUSEGRAD_FLAT
#include <type_traits>

#include "kernels/cpu/drivers.hpp"
#include "kernels/sizes.hpp"

namespace fusegrad::kernels {

// fixed_sizes.cpp compiles these, with every cost behind them.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define FUSEGRAD_ELSEWHERE(Lane, Dim)                                                   \
  extern template Evaluation<Lane, Dim> cost_of_fused(const MapJob&, const Rows<Lane>&, \
                                                      const FusedEstimate<Lane, Dim>&, Lane*)
// NOLINTEND(bugprone-macro-parentheses)
FUSEGRAD_ELSEWHERE(Register<double>, Fixed<2>);
FUSEGRAD_ELSEWHERE(Register<double>, Fixed<3>);
FUSEGRAD_ELSEWHERE(Register<double>, Fixed<4>);
FUSEGRAD_ELSEWHERE(Register<float>, Fixed<2>);
FUSEGRAD_ELSEWHERE(Register<float>, Fixed<3>);

namespace {

/// Most of a `NllTrip` is moving rows into lanes and back. In 32 bytes that is a sixth faster than in 64 on
/// Intel's cores, and a fifth slower on AMD's. A few groups are done sooner in 32 bytes on both.
template <class Dim, class Real, class Kernel>
void run_in_best_lanes(const Kernel& kernel, const Range& range) {
#ifdef __AVX512F__
  if constexpr (std::is_same_v<Kernel, NllTrip<double>>) {
    constexpr int kHalf = kWidth<Register<Real>> / 2;
    if (range.end - range.begin <= kHalf || !__builtin_cpu_is("amd"))
      return run_range<Dim, Real, Simd<Real, kHalf>>(kernel, range);
  }
#endif
  run_range<Dim, Real>(kernel, range);
}

}  // namespace

bool run_flat(const Range& range) {
  bool done = false;
  with_kernel(range.launch, [&]<class Kernel, class Real>(const Kernel& kernel, Real) {
    with_fixed_size(range.launch.dim, [&]<class Dim>(Dim) {
      if constexpr (kFlatKernel<Kernel, Real, Dim>) {
        run_in_best_lanes<Dim, Real>(kernel, range);
        done = true;
      } else if constexpr (kFlatSize<Dim>) {
        done = with_own_cost<FlatCosts>(kernel, [&](const auto& own) { run_range<Dim, Real>(own, range); });
      }
    });
  });
  return done;
}

}  // namespace fusegrad::kernels
