#pragma once

#include <vector>

#include "fusegrad/runtime.hpp"
#include "host/arrays/estimate_view.hpp"

namespace fusegrad::host {

/// Returns each estimate's own fault, whatever its group. With `must_invert`, a covariance must be positive
/// definite and may leave axes unmeasured, as `RuleInfo::inverts_members` asks.
std::vector<Status> screen(const Runtime& runtime, const EstimateColumns& estimates, int dim,
                           bool must_invert, double min_variance = 0, Precision precision = Precision::f64);

}  // namespace fusegrad::host
