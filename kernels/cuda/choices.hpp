/// Who holds an estimate in each kernel: one thread at a fixed size, a team of threads, or else one thread
/// with its matrices in local memory.
#pragma once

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
                    Admit<Real>, AgreementTerms<Real>, Map<Invert, Real>>>;

template <class Kernel, class Real>
inline constexpr bool kHasFixedSizes = SquareKernels<Real>::template kHas<Kernel>;

/// A team has no Jacobi rotations, which `wasserstein` needs.
template <class Kernel, class Real>
inline constexpr bool kRunsInTeams =
    (kHasFixedSizes<Kernel, Real> && !std::is_same_v<Kernel, CostKernel<Wasserstein, Real>>) ||
    TypeList<Map<Transform, Real>, Map<Update, Real>>::template kHas<Kernel>;

/// As `with_kernel`, but each built-in cost is a kernel of its own, which holds only what it needs.
template <class Action>
void with_own_kernel(const Launch& launch, const Action& action) {
  with_kernel(launch, [&](const auto& kernel, auto real) {
    if (!with_own_cost<Costs>(kernel, [&](const auto& own) { action(own, real); })) action(kernel, real);
  });
}

}  // namespace fusegrad::kernels
