/// Finds the least cost, from a start that may be wrong by decades.
#pragma once

#include <Eigen/SparseCore>

#include "host/calibration/likelihood.hpp"

namespace fusegrad::host {

// In standard errors: for a search that another will follow, and for the last ones
inline constexpr double kRoundTolerance = 0.3;
inline constexpr double kLastTolerance = 0.02;

/// Whether a search has moved each unknown by under a third of its standard error. A move of s lowers the
/// cost by s²/2.
inline bool is_small_gain(double gain, const Point& point) {
  return gain <= 0.05 * static_cast<double>(point.size());
}

/// Directions in which a step of 1 is about one standard error, if all else were known. They make the problem
/// round, whatever the units.
struct Whitening {
  Whitening(Likelihood& likelihood, const Point& point);

  Eigen::SparseMatrix<double> directions;  ///< As columns
  Eigen::VectorXd
      units;  ///< Each unknown's error in that sense, or 0 if it is held or no message bears on it
};

/// Multiplies the factors that `moves` picks by 10 or a tenth for as long as that helps. One that is far too
/// small has no effect, so going up it also crosses ground that is flat. Returns the change of their
/// logarithm.
double scan_decades(Likelihood& likelihood, Point& point,
                    const std::function<bool(const Unknowns::Unknown&)>& moves);

/// Fits only the positions of the mounts and the levers.
Point shift(Likelihood& likelihood, Point point);

/// By turns it fits the means with the noise held, and sets the noise from the residuals. A search for both
/// at once can overshoot to where some factor is near 0 and the cost is flat.
Point approach(Likelihood& likelihood, Point point);

/// By L-BFGS, until the gradient is about so many standard errors in each direction.
Point minimise(Likelihood& likelihood, Point point, double tolerance);

/// A search can strand a noise near 0, where the cost is flat. Returns whether larger ones are better, and
/// moves there.
bool restart_collapsed(Likelihood& likelihood, Point& point);

}  // namespace fusegrad::host
