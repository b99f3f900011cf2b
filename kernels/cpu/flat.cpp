#define FUSEGRAD_UNROLLED
#define FUSEGRAD_FLAT
#include <algorithm>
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

/// Most of a `NllTrip` is moving rows into lanes and back, which is a sixth faster in 32 bytes than in 64.
template <class Kernel, class Real>
using FlatLane = std::conditional_t<std::is_same_v<Kernel, NllTrip<double>>,
                                    Simd<Real, std::min(kWidth<Register<Real>>, 4)>, Register<Real>>;

}  // namespace

bool run_flat(const Range& range) {
  bool done = false;
  with_kernel(range.launch, [&]<class Kernel, class Real>(const Kernel& kernel, Real) {
    with_fixed_size(range.launch.dim, [&]<class Dim>(Dim) {
      if constexpr (kFlatKernel<Kernel, Real, Dim>) {
        run_range<Dim, Real, FlatLane<Kernel, Real>>(kernel, range);
        done = true;
      } else if constexpr (kFlatSize<Dim>) {
        done = with_own_cost<FlatCosts>(kernel, [&](const auto& own) { run_range<Dim, Real>(own, range); });
      }
    });
  });
  return done;
}

}  // namespace fusegrad::kernels
