#pragma once

#include "host/calibration/likelihood.hpp"

namespace fusegrad::host {

/// `find_delays` under a `measure`, where senders cannot be compared with each other directly. A sender that
/// fits badly is compared with the smoothed tracks of the others.
void find_measured_delays(Likelihood& everything, Point& point);

}  // namespace fusegrad::host
