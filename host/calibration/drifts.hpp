/// Learns the errors that persist, once a fit that takes them all as white has come to rest.
#pragma once

#include <optional>

#include "host/calibration/likelihood.hpp"

namespace fusegrad::host {

/// Under a motion: adds a drift to the unknowns for each of the `wanted` senders that shows one, and fits
/// again.
Point add_drifts(Likelihood& likelihood, Point point, const Learning& wanted);

/// With no motion, the drifts are fitted to the residuals, with a further factor on each scale that is
/// learnt. Returns those tables, unless no sender shows a drift.
std::optional<Tables> drifts_of_residuals(Likelihood& likelihood, const Point& point, const Learning& wanted);

}  // namespace fusegrad::host
