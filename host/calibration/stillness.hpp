#pragma once

#include "host/calibration/likelihood.hpp"

namespace fusegrad::host {

/// Whether the senders agree that the objects move. That is so if, on some axis, different senders' messages
/// are much closer when they follow each other than when they are far apart in time.
bool objects_move(Likelihood& likelihood, const Point& point);

}  // namespace fusegrad::host
