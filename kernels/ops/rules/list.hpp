#pragma once

#include "kernels/ops/rules/disagreement.hpp"
#include "kernels/ops/rules/information.hpp"
#include "kernels/ops/rules/intersection.hpp"
#include "kernels/ops/rules/moments.hpp"
#include "kernels/ops/rules/robust.hpp"
#include "kernels/type_list.hpp"

namespace fusegrad::kernels {

/// Every rule, in the order of `fusegrad::Rule`.
using Rules = TypeList<Average, Mixture, Sample, Information, Intersection, Robust>;

/// What their `method`s give.
using Methods = TypeList<Moments, InformationSum>;

}  // namespace fusegrad::kernels
