#pragma once

#include <vector>

#include "fusegrad/runtime.hpp"
#include "host/batch/columns.hpp"

namespace fusegrad::host {

constexpr bool inverts_members(Rule rule) { return rule == Rule::information || rule == Rule::intersection; }

/// What is wrong with each estimate by itself, as a member under this rule. `sensors` chooses no axes.
std::vector<Status> own_faults(const Runtime& runtime, Rule rule, const EstimateColumns& estimates, int dim,
                               const Sensors& sensors = {}, Precision precision = Precision::f64);

}  // namespace fusegrad::host
