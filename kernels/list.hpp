#pragma once

#include <cstddef>
#include <type_traits>

#include "kernels/launch.hpp"
#include "kernels/ops/list.hpp"
#include "kernels/ops/rules/list.hpp"
#include "kernels/patterns/charts.hpp"
#include "kernels/patterns/fold/agreement.hpp"
#include "kernels/patterns/fold/alike.hpp"
#include "kernels/patterns/fold/angles.hpp"
#include "kernels/patterns/fold/drifting_subgroups.hpp"
#include "kernels/patterns/fold/fold.hpp"
#include "kernels/patterns/fold/gate.hpp"
#include "kernels/patterns/fold/given_weights.hpp"
#include "kernels/patterns/fold/long_nll.hpp"
#include "kernels/patterns/fold/nll_trip.hpp"
#include "kernels/patterns/fold/outlier_search.hpp"
#include "kernels/patterns/fold/pull_back.hpp"
#include "kernels/patterns/fold/round_trip.hpp"
#include "kernels/patterns/fold/scatter.hpp"
#include "kernels/patterns/fold/subgroups.hpp"
#include "kernels/patterns/fold/sum_groups.hpp"
#include "kernels/patterns/fold/warp_trip.hpp"
#include "kernels/patterns/fold/weights.hpp"
#include "kernels/patterns/pair_sums.hpp"
#include "kernels/patterns/preprocessing.hpp"
#include "kernels/patterns/rows.hpp"
#include "kernels/patterns/scan/drift_slots.hpp"
#include "kernels/patterns/scan/filter.hpp"
#include "kernels/patterns/scan/messages.hpp"
#include "kernels/patterns/scan/resumption.hpp"
#include "kernels/patterns/scan/smooth.hpp"
#include "kernels/type_list.hpp"

namespace fusegrad::kernels {

/// A track's arithmetic is always in float64.
template <class Real>
using ScanKernels = std::conditional_t<std::is_same_v<Real, double>,
                                       TypeList<SortByTime, Filter<AnyLinearModel>, Smooth, PullBackSmoothing,
                                                AssignSlots, PullBackSlots, Resume<AnyLinearModel>>,
                                       TypeList<ConvertRows<float, double>, ConvertRows<double, float>>>;

template <class... Trips>
using ScatterTrips = TypeList<FinishScatter<Trips>..., ScatterPullBack<Trips>...>;

template <class Real>
using ScatterKernels =
    Joined<Methods::Each<ScatterFold, Real>,
           TypeList<FinishScatter<Fold<InformationSum, Real>>, FinishScatter<Fold<Moments, Real>>>,
           ScatterTrips<NllTrip<Real>, RoundTrip<InformationSum, Real>, RoundTrip<Moments, Real>>>;

/// Every kernel, in one precision.
template <class Real>
using Kernels = Joined<
    MappedOperations::Each<Map, Real>, Methods::Each<Fold, Real>, Methods::Each<FoldSummaries, Real>,
    Methods::Each<PullBack, Real>, Methods::Each<RoundTrip, Real>,
    TypeList<PullBack<Disagreement, Real>, RoundTrip<Disagreement, Real>, WarpTrip<Real>, ShareTotals<Real>>,
    TypeList<NllTrip<Real>, FinishNll<Real>, PullBackNll<Real>, SpreadValues<Real>, FinishSums<Real>,
             PairSums<Real>>,
    TypeList<Weigh<Real>, PullBackWeights<Real>, PullBack<OptimalWeights, Real>>,
    TypeList<ScreenWeights, NormaliseWeights, PullBackGivenWeights<Real>, AgreementSummands<Real>,
             CountDegreesOfFreedom<Real>>,
    TypeList<MeasureFromFused<Real>, JudgeGroups<Real>, SearchSuspects<Real>, Widen<Real>,
             PullBack<WidenedSum, Real>>,
    TypeList<FindAlike, EnlistSubgroups<Real>, CountSubgroupMembers, SpreadSubgroups<Real>>,
    TypeList<EnterDrift<Real>, LeaveDrift<Real>, SeedDrift<Real>, GiveDriftGradients<Real>>,
    TypeList<Admit<Real>, Directions<Real>, Unwrap, Gate<Real>, MeasureMembers<Real>, FinishMembers>,
    TypeList<SumGroups<Real>, ChooseAxes<Real>, Rescale<Real>, RescaleTogether<Real>, InheritFaults<Real>,
             Enumerate, RoundSums<Real>>,
    TypeList<Recast<Real>, PullBackRecast<Real>, FindCentres<Real>, PullBackCentres<Real>,
             PullBackToTargets<Real>, ShareCosts<Real>>,
    TypeList<FinishMessages<Real>, FindLatest<Real>, MergeFaults<Real>>, ScanKernels<Real>,
    ScatterKernels<Real>>;

/// The kernel must outlive it.
template <class Real, class Kernel>
Launch launch_of(const Kernel& kernel, Items items, int dim, std::size_t effort, Slots scratch = {}) {
  return {.kernel = Kernels<Real>::template index_of<Kernel>(),
          .precision = kPrecision<Real>,
          .arguments = &kernel,
          .arguments_size = sizeof kernel,
          .items = items,
          .dim = Kernel::kTraits.lanes == LaneKind::rows ? 0 : dim,
          .effort = effort,
          .scratch = scratch,
          .lanes = Kernel::kTraits.lanes,
          .in_order = Kernel::kTraits.in_order};
}

/// Calls `action(kernel, Real{})` with the launch's own types.
template <class Action>
void with_kernel(const Launch& launch, const Action& action) {
  in_precision(launch.precision, [&]<class Real>(Real real) {
    Kernels<Real>::visit_type(launch.kernel, [&]<class Kernel>(std::type_identity<Kernel>) {
      action(*static_cast<const Kernel*>(launch.arguments), real);
    });
  });
}

/// If the kernel evaluates one of the built-in costs in `List`, calls `action` with the same kernel compiled
/// for that cost alone. Returns whether it did.
template <class List, class Kernel, class Action>
bool with_own_cost(const Kernel& /*kernel*/, const Action& /*action*/) {
  return false;
}

template <class List, class Real, class Action>
bool with_own_cost(const Map<Evaluate<>, Real>& kernel, const Action& action) {
  bool found = false;
  if (kernel.job.formula.is_expression) return false;
  Costs::visit(kernel.job.formula.built_in.cost, [&]<class Cost>(Cost) {
    found = List::template kHas<Cost>;
    if constexpr (List::template kHas<Cost>) action(Map<Evaluate<Cost>, Real>{kernel.job});
  });
  return found;
}

}  // namespace fusegrad::kernels
