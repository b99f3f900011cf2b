/// Who holds an estimate in each kernel: one thread at a fixed size, a team of threads, or else a crew.
#pragma once

#include "kernels/cuda/tuning.hpp"
#include "kernels/list.hpp"

namespace fusegrad::kernels {

/// Loading, screening and storing are most of a cost's code. So the costs with at most one factorisation,
/// which need about as many registers as each other, share a kernel. More could not share one in a team,
/// since nvcc takes far longer on one large function.
using LightCosts =
    OneOf<AtEstimate, TypeList<Linear, Quadratic, ExpectedQuadratic, StudentT, Huber, Chance, Logdet, Trace>>;
using Overlaps = OneOf<AtEstimate, TypeList<Hellinger, Bhattacharyya>>;
using OwnCosts = TypeList<Nll, Kl, ReverseKl, Wasserstein>;

template <class Cost, class Real>
using CostKernel = Map<Evaluate<Cost>, Real>;

/// The kernels whose matrices all have one size, and which need no scratch.
template <class Real>
using SquareKernels =
    Joined<OwnCosts::Each<CostKernel, Real>, TypeList<LightCosts, Overlaps>::Each<CostKernel, Real>,
           Methods::Each<Fold, Real>, Methods::Each<FoldSummaries, Real>, Methods::Each<PullBack, Real>,
           TypeList<PullBack<Disagreement, Real>, PullBack<OptimalWeights, Real>, PullBackGivenWeights<Real>,
                    PullBack<WidenedSum, Real>, MeasureFromFused<Real>, Admit<Real>, AgreementSummands<Real>,
                    Map<Invert, Real>>>;

template <class Real>
using DirectTargetKernel = Map<PullBackToTarget<DirectCosts<AtTarget>>, Real>;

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
inline constexpr tuning::ArraysAtOnce kArraysAtOnce = [] {
  if (ScanKernels<double>::kHas<Kernel>) return tuning::kArraysOfTracks;
  return std::is_same_v<Kernel, Map<ToCommon, Real>> ? tuning::kManyArrays : tuning::kFewArrays;
}();

/// As `with_kernel`, but a cost's kernel is compiled for that cost, or for those that it shares one with. At
/// a target, all the direct costs share one.
template <class Action>
void with_own_kernel(const Launch& launch, const Action& action) {
  with_kernel(launch, [&]<class Kernel, class Real>(const Kernel& kernel, Real real) {
    if constexpr (std::is_same_v<Kernel, Map<PullBackToTarget<>, Real>>) {
      if (is_direct(kernel.job.formula)) action(DirectTargetKernel<Real>{kernel.job}, real);
    } else if constexpr (std::is_same_v<Kernel, Map<Evaluate<>, Real>>) {
      if (LightCosts::has(kernel.job.formula)) action(CostKernel<LightCosts, Real>{kernel.job}, real);
      if (Overlaps::has(kernel.job.formula)) action(CostKernel<Overlaps, Real>{kernel.job}, real);
      with_own_cost<OwnCosts>(kernel, [&](const auto& own) { action(own, real); });
    } else {
      action(kernel, real);
    }
  });
}

}  // namespace fusegrad::kernels
