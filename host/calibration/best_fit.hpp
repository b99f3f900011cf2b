#pragma once

#include <cstddef>

#include "host/calibration/likelihood.hpp"

namespace fusegrad::host {

/// In standard errors, for the last searches
inline constexpr double kLastTolerance = 0.02;

struct BestFit {
  Point point;
  Eigen::VectorXd errors;  ///< ∞ for an unknown that the data leave open
  bool converged = false;
  bool has_exact_errors = true;
};

/// Finishes a search that has come close. Of the points that fit about equally well, it takes the one nearest
/// the start.
BestFit best_fit_near(Likelihood& likelihood, Point point, std::size_t most_exact_errors);

}  // namespace fusegrad::host
