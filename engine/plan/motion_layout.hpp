/// Where a state space's axes stand in a pose, and in the state of a motion.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/motion.hpp"
#include "fusegrad/state_space.hpp"
#include "kernels/jobs.hpp"

namespace fusegrad::engine {

/// The result lacks `place`, which must be in a back end's memory.
kernels::FrameAxes frame_axes(const StateSpace& space);

/// The state of a motion has the base axes, then their rates, then their accelerations. The functions that
/// make one throw `std::invalid_argument` if the axes do not suit the motion. `dim` counts the common axes.
struct MotionLayout {
  /// For messages that must be whole states.
  static MotionLayout of_prediction(const StateSpace& space, const Motion& motion, int dim);
  static MotionLayout of_track(const StateSpace& space, const Motion& motion, int dim);

  int order = 0;  ///< How many derivatives the state has
  int bases = 0;
  std::vector<kernels::MotionAxis> axes{};  ///< The base and the level of each common axis
  std::vector<std::string> names{};         ///< The state's axes, or empty if the messages' have no names
  /// Each common axis's position in the state, or −1 if `Motion::measure` assigns it
  std::vector<int> place{};

  [[nodiscard]] int state_dim() const { return bases * (order + 1); }
};

/// How many derivatives a motion has in its state. A model has none.
int order_of(std::string_view motion);
/// The assignments of a motion, or nothing if it is linear and built in.
std::string_view model_of(std::string_view motion);
inline bool has_models(const Motion& motion) {
  return !model_of(motion.model).empty() || !motion.measure.empty();
}

}  // namespace fusegrad::engine
