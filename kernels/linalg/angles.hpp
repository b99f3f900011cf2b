#pragma once

#include <cmath>

#include "kernels/linalg/lane.hpp"

namespace fusegrad::kernels {

/// What to take from an angle to bring it into (−π, π]: a whole number of turns.
FUSEGRAD_KERNEL double whole_turns(double angle) {
  return angle > -kPi && angle <= kPi ? 0 : 2 * kPi * std::ceil((angle - kPi) / (2 * kPi));
}

}  // namespace fusegrad::kernels
