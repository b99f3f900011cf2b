/// Walks a range of a launch, one register of items at a time.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/cpu/simd.hpp"
#include "kernels/cpu/table.hpp"
#include "kernels/list.hpp"
#include "kernels/patterns/scan/resume.hpp"

namespace fusegrad::kernels {

/// Runs a kernel on a range. The kernel is copied, so the compiler knows that no store to an array changes
/// it.
template <class Dim, class Real, class Full = Register<Real>, class Kernel>
[[gnu::noinline]] void run_range([[maybe_unused]] const Kernel kernel, const Range& range) {
  constexpr LaneKind kLanes = Kernel::kTraits.lanes;
  [[maybe_unused]] const Items items = range.launch.items;
  if constexpr (kLanes == LaneKind::rows) {
    for (Index k = range.begin; k < range.end; ++k) kernel(items.list != nullptr ? items.list[k] : k);
  } else if constexpr (kLanes != LaneKind::warp) {
    using Lane = std::conditional_t<kLanes == LaneKind::scalar, Real,
                                    std::conditional_t<kLanes == LaneKind::simd, Full, Register<double>>>;
    static_assert(kMostLanes % kWidth<Lane> == 0);
    const Dim dim(range.launch.dim);
    auto* const scratch = static_cast<Lane*>(range.scratch);
    for (std::int64_t first = range.begin, end = range.end; first < end; first += kWidth<Lane>)
      kernel(Tile<Lane, Dim>{dim, static_cast<Index>(first), items, scratch});
  }
}

/// The kernels that are worth compiling without calls at the smallest sizes, which gains a quarter at d = 3.
using FlatCosts = TypeList<Kl, Nll>;

template <class Dim>
inline constexpr bool kFlatSize = Dim::kCapacity <= 3;

template <class Kernel, class Real, class Dim>
inline constexpr bool kFlatKernel =
    TypeList<Fold<InformationSum, Real>, NllTrip<Real>, PullBackNll<Real>>::template kHas<Kernel> ||
    (TypeList<MeasureFromFused<Real>, PullBack<InformationSum, Real>>::template kHas<Kernel> &&
     kFlatSize<Dim>) ||
    (ScatterKernels<Real>::template kHas<Kernel> && Dim::kCapacity <= kMostScatteredDim<Real>) ||
    (std::is_same_v<Kernel, RoundTrip<Disagreement, double>> && kFlatSize<Dim>) ||
    (std::is_same_v<Kernel, RoundTrip<InformationSum, Real>> &&
     Dim::kCapacity <= (std::is_same_v<Real, double> ? 4 : 3));

/// For a d above `kMaxLaneDim`.
void run_medium(const Range& range);

// Each returns whether it has a kernel for this launch and size, and has then run it.
bool run_fixed_conversion(const Range& range);
bool run_fixed_resume(const Range& range);
bool run_fixed_track(const Range& range);
bool run_flat(const Range& range);
bool run_fixed_size(const Range& range);

}  // namespace fusegrad::kernels
