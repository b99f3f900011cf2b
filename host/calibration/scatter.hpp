#pragma once

#include "host/calibration/curvature.hpp"

namespace fusegrad::host {

/// The curvature's standard errors, widened where the messages scatter more than their covariances say, or
/// where their errors persist. docs/calibration.md has the method.
Eigen::VectorXd widened_errors(Likelihood& likelihood, const Curvature& curvature);

}  // namespace fusegrad::host
