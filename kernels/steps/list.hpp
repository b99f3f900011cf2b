/// A step of fusing or pulling back is a struct with
///
/// - `kLanes`, its kind of lane, and `kFixedSizes`, whether it is hot enough to compile for each fixed d;
/// - `run<Lane, Dim>(work, first, count)`, which does the items from `first` on, one in each lane.
#pragma once

#include "kernels/rules/list.hpp"
#include "kernels/steps/angles.hpp"
#include "kernels/steps/fold.hpp"
#include "kernels/steps/gate.hpp"
#include "kernels/steps/members.hpp"
#include "kernels/steps/pull_back.hpp"
#include "kernels/steps/sum_terms.hpp"
#include "kernels/steps/weights.hpp"
#include "kernels/type_list.hpp"

namespace fusegrad::kernels {

using Steps = TypeList<Admit, SumTerms, Directions, Unwrap, Gate, Weigh, Fold<Average>, Fold<Mixture>,
                       Fold<Sample>, Fold<Information>, Wrap<true>, Wrap<false>, Settle, PullBackWeights,
                       PullBackMembers, CostTerms, ShareCosts>;

}  // namespace fusegrad::kernels
