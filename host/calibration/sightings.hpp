#pragma once

#include "host/calibration/likelihood.hpp"

namespace fusegrad::host {

/// If the bearings are wide, has each sighting linearised where all the messages put its object. At the
/// measured bearing, its weight would depend on its own error. Returns whether that has changed much.
bool relinearise_sightings(Likelihood& likelihood, const Point& point);

}  // namespace fusegrad::host
