/// From the fields of a ROS message to an estimate.
#pragma once

#include <array>
#include <string_view>

#include "fusegrad/messages.hpp"

namespace fusegrad::host {

/// A pose's axes, and then their rates.
inline constexpr std::array<std::string_view, 12> kRosAxes{"x",  "y",  "z",  "roll",  "pitch",  "yaw",
                                                           "vx", "vy", "vz", "vroll", "vpitch", "vyaw"};

/// `state` is a pose, and then a twist in the moving frame. The twist becomes the rates of the pose's axes,
/// and the covariance S becomes J S Jᵀ. A rate that depends on an unmeasured axis is unmeasured.
void turn_twist_into_rates(Estimate& state);

}  // namespace fusegrad::host
