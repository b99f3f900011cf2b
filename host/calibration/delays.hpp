/// A delay has many local minima, so it is scanned coarsely before any search.
#pragma once

#include <functional>

#include "host/calibration/likelihood.hpp"

namespace fusegrad::host {

/// A sender whose median NIS for each axis is below this is not scanned.
inline constexpr double kFitsAlready = 6;
inline constexpr std::size_t kFewestScanned = 10;

/// Returns about a hundred of the rows, evenly spread.
std::vector<Index> enough_for_a_scan(const std::vector<Index>& rows);

/// Returns the delay with the least misfit, at most `reach` from `start`. It looks nearby first, and takes a
/// farther one only if that is clearly better.
double scan_delays(double start, double reach, const std::function<double(double delay)>& misfit);

/// Moves each delay at which its sender's positions fit far worse than at another. Objects that move are
/// compared with the truth, or with the anchor's messages or the busiest sender's. Those that stand still are
/// compared with the sender's own other sightings.
void find_delays(Likelihood& everything, Point& point);

}  // namespace fusegrad::host
