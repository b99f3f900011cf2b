/// A nonlinear track searches for its start, and the answer can jump as the unknowns move. A fit needs a
/// smooth cost, so it gives each such track a wide prior at the start that the whole track implies.
#pragma once

#include "host/calibration/likelihood.hpp"

namespace fusegrad::host {

bool is_linear(const Motion& motion);

/// Sets those priors anew, unless they are close already. Returns whether it did.
bool pin_starts(Likelihood& likelihood, const Point& point);

}  // namespace fusegrad::host
