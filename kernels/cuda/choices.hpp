/// Who holds an estimate in each kernel: one thread at a fixed size, a team of threads, or else a crew.
#pragma once

#include "kernels/cuda/tuning.hpp"
#include "kernels/list.hpp"

namespace fusegrad::kernels {

template <class Cost, class Real>
using CostKernel = Map<Evaluate<Cost>, Real>;

/// Those whose matrices all have one size, and which need no scratch.
template <class Real>
using SquareKernels =
    Joined<Costs::Each<CostKernel, Real>, Methods::Each<Fold, Real>, Methods::Each<FoldSummaries, Real>,
           Methods::Each<PullBack, Real>,
           TypeList<PullBack<Disagreement, Real>, PullBack<OptimalWeights, Real>, PullBackGivenWeights<Real>,
                    PullBack<WidenedSum, Real>, MeasureFromFused<Real>, Admit<Real>, AgreementTerms<Real>,
                    Map<Invert, Real>>>;

template <class Real>
using DirectTargetKernel = Map<PullToTarget<DirectCosts<AtTarget>>, Real>;

template <class Kernel, class Real>
inline constexpr bool kHasFixedSizes =
    SquareKernels<Real>::template kHas<Kernel> || std::is_same_v<Kernel, DirectTargetKernel<Real>>;

/// 0 if it has no teams, as `wasserstein` has not: a team cannot turn its rows. The others stop where their
/// matrices no longer fit in the registers.
template <class Kernel, class Real>
inline constexpr int kLargestTeam = [] {
  if (TypeList<Map<Transform, Real>, Map<Update, Real>>::template kHas<Kernel>) return kMaxLaneDim / 2;
  const bool is_square = SquareKernels<Real>::template kHas<Kernel>;
  return is_square && !std::is_same_v<Kernel, CostKernel<Wasserstein, Real>> ? kMaxLaneDim : 0;
}();

/// Tracks and frames nest the most steps.
template <class Kernel, class Real>
inline constexpr tuning::ArraysAtOnce kArraysAtOnce =
    ScanKernels<double>::kHas<Kernel> || std::is_same_v<Kernel, Map<ToCommon, Real>> ? tuning::kManyArrays
                                                                                     : tuning::kFewArrays;

/// As `with_kernel`, but each built-in cost is a kernel of its own, which holds only what it needs. At a
/// target, the direct costs share one. Teams could not share so, since nvcc takes far longer on one large
/// function.
template <class Action>
void with_own_kernel(const Launch& launch, const Action& action) {
  with_kernel(launch, [&]<class Kernel, class Real>(const Kernel& kernel, Real real) {
    if constexpr (std::is_same_v<Kernel, Map<PullToTarget<>, Real>>) {
      if (is_direct(kernel.job.formula)) action(DirectTargetKernel<Real>{kernel.job}, real);
    } else if (!with_own_cost<Costs>(kernel, [&](const auto& own) { action(own, real); })) {
      action(kernel, real);
    }
  });
}

}  // namespace fusegrad::kernels
