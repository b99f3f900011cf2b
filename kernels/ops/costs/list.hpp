#pragma once

#include "kernels/ops/costs/bhattacharyya.hpp"
#include "kernels/ops/costs/chance.hpp"
#include "kernels/ops/costs/expected_quadratic.hpp"
#include "kernels/ops/costs/hellinger.hpp"
#include "kernels/ops/costs/huber.hpp"
#include "kernels/ops/costs/kl.hpp"
#include "kernels/ops/costs/linear.hpp"
#include "kernels/ops/costs/logdet.hpp"
#include "kernels/ops/costs/nll.hpp"
#include "kernels/ops/costs/quadratic.hpp"
#include "kernels/ops/costs/reverse_kl.hpp"
#include "kernels/ops/costs/student_t.hpp"
#include "kernels/ops/costs/trace.hpp"
#include "kernels/ops/costs/wasserstein.hpp"
#include "kernels/type_list.hpp"

namespace fusegrad::kernels {

/// Every cost of one estimate. The back ends, the command line and its help text all follow this list.
using Costs = TypeList<Linear, Quadratic, ExpectedQuadratic, Nll, StudentT, Huber, Kl, ReverseKl,
                       Bhattacharyya, Hellinger, Wasserstein, Chance, Logdet, Trace>;

}  // namespace fusegrad::kernels
