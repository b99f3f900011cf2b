/// Outliers in a calibration: each has the white part of its covariance widened by a factor, its doubt.
#pragma once

#include <vector>

#include "host/calibration/likelihood.hpp"

namespace fusegrad::host {

/// Each message's squared residual over the quantile that its sender's median would go with. With
/// `trusts_noise`, a median that is less than the covariances promise counts as that.
std::vector<double> excesses(Likelihood& likelihood, const Point& point, double probability,
                             bool trusts_noise);

/// Sets the doubts that bring each outlier in to the 0.999 quantile at this point. Returns whether any has
/// changed.
bool update_doubts(Likelihood& likelihood, const Point& point);

/// Fits again and again until two things converge: with `softens`, the doubts; and the positions at which
/// wide sightings are linearised.
Point reweigh(Likelihood& likelihood, Point point, bool softens);

}  // namespace fusegrad::host
