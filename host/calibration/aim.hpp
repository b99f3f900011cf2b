#pragma once

#include "host/calibration/likelihood.hpp"

namespace fusegrad::host {

/// Finds the rotations of mounts and levers in closed form, for messages that have an orientation, and scans
/// for their delays. It goes by the targets, or else by the anchor's messages. A sender keeps its start
/// unless that fits far worse. Returns whether the point has changed.
bool aim(const Likelihood& everything, Point& point);

/// The rotation of a pose of 0, 3 or 6 numbers.
Rotation rotation_in(std::span<const double> pose);

}  // namespace fusegrad::host
