#pragma once

#include "kernels/costs/bhattacharyya.hpp"
#include "kernels/costs/chance.hpp"
#include "kernels/costs/expected_quadratic.hpp"
#include "kernels/costs/hellinger.hpp"
#include "kernels/costs/huber.hpp"
#include "kernels/costs/kl.hpp"
#include "kernels/costs/linear.hpp"
#include "kernels/costs/logdet.hpp"
#include "kernels/costs/nll.hpp"
#include "kernels/costs/quadratic.hpp"
#include "kernels/costs/reverse_kl.hpp"
#include "kernels/costs/student_t.hpp"
#include "kernels/costs/trace.hpp"
#include "kernels/costs/wasserstein.hpp"
#include "kernels/type_list.hpp"

namespace fusegrad::kernels {

/// Every cost of one estimate. The back ends, the command line and its help text all follow this list.
using Costs = TypeList<Linear, Quadratic, ExpectedQuadratic, Nll, StudentT, Huber, Kl, ReverseKl,
                       Bhattacharyya, Hellinger, Wasserstein, Chance, Logdet, Trace>;

}  // namespace fusegrad::kernels
