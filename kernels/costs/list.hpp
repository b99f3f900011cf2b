#pragma once

#include "kernels/costs/kl.hpp"
#include "kernels/costs/linear.hpp"
#include "kernels/costs/nll.hpp"
#include "kernels/costs/quadratic.hpp"
#include "kernels/type_list.hpp"

namespace fusegrad::kernels {

/// Every built-in cost. The back ends, the command line and its help text all follow this list.
using Costs = TypeList<Linear, Quadratic, Nll, Kl>;

}  // namespace fusegrad::kernels
