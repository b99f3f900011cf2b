#pragma once

#include <limits>
#include <vector>

#include "host/association/common_estimates.hpp"

namespace fusegrad::host {

/// Each message's row among `target_mean`, `target_cov` and `target_scene`, or `kUnmatched`. The other
/// arguments are those of `Matcher`.
std::vector<Index> match_to_targets(const Runtime& runtime, const CommonEstimates& messages,
                                    const ArrayViews& targets, std::vector<double> limits,
                                    double unmatched_cost = std::numeric_limits<double>::infinity());

/// For GOSPA (Rahmathullah, García-Fernández and Svensson, 2017) with p = α = 2: the matching with the least
/// sum of squared distances, where a pair that is left out counts as `cutoff` apart. The messages'
/// covariances only say which axes count.
std::vector<Index> match_by_distance(const Runtime& runtime, CommonEstimates messages,
                                     const ArrayViews& targets, double cutoff);

}  // namespace fusegrad::host
