#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/linalg/array.hpp"

namespace fusegrad::kernels {

/// What to take from an angle to bring it into (−π, π]: a whole number of turns.
FUSEGRAD_KERNEL double whole_turns(double angle) {
  return angle > -kPi && angle <= kPi ? 0 : 2 * kPi * std::ceil((angle - kPi) / (2 * kPi));
}

/// The whole turns on each axis that is an angle, and 0 on the others.
template <class Lane, class Dim>
FUSEGRAD_PRIMITIVE Vector<Lane, Dim> whole_turns(const Vector<Lane, Dim>& x, const std::uint8_t* is_angle) {
  Vector<Lane, Dim> turns(x.dim(), Lane{});
  FUSEGRAD_SPREAD(i, 0, x.dim()) {
    if (is_angle[i] != 0) turns[i] = map_lanes(x[i], [](double angle) { return whole_turns(angle); });
  }
  return turns;
}

}  // namespace fusegrad::kernels
