#pragma once

#include <cstddef>

#include "host/calibration/curvature.hpp"

namespace fusegrad::host {

struct BestFit {
  Curvature curvature;
  bool converged;
};

/// Finishes a search that has come close. Of the points that fit about equally well, it takes the one nearest
/// the start.
BestFit best_fit_near(Likelihood& likelihood, Point point, std::size_t most_exact_errors);

}  // namespace fusegrad::host
