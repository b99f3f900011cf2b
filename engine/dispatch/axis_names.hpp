/// What the names of the axes mean. docs/frames.md lists them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/operation.hpp"
#include "kernels/jobs.hpp"

namespace fusegrad::engine {

/// The axes that an operation keeps, and the common ones that they become. Each function throws
/// `std::invalid_argument` if the names do not suit what it is for.
class AxisNames {
 public:
  /// Without names there are `given_dim` plain axes.
  AxisNames(const Operation& operation, int given_dim);

  /// Whether a range and a bearing become a position. They do not if `Motion::measure` assigns either.
  [[nodiscard]] bool has_sighting() const;

  /// Both are empty without names.
  [[nodiscard]] const std::vector<std::string>& kept() const { return kept_; }
  [[nodiscard]] const std::vector<std::string>& common() const { return common_; }
  [[nodiscard]] int common_dim() const {
    return common_.empty() ? static_cast<int>(place_.size()) : static_cast<int>(common_.size());
  }
  [[nodiscard]] const std::vector<int>& place() const { return place_; }

  /// The common axes that wrap, by their names or by `Sensors::angles`.
  [[nodiscard]] std::vector<int> angles() const;

  /// It lacks `place`.
  [[nodiscard]] kernels::FrameAxes frame() const;

  /// That a pose or a mount of so many numbers has something to move.
  void check_pose(std::string_view input, int size) const;

  /// What each common axis is under the operation's motion.
  struct Roles {
    std::vector<kernels::MotionAxis> axes;
    int bases = 0;
    int order = 0;

    /// Of the base axes, then their rates, then their accelerations.
    [[nodiscard]] int state_dim() const { return bases * (order + 1); }
    [[nodiscard]] int in_state(int axis) const { return axes[axis].level * bases + axes[axis].base; }
  };

  [[nodiscard]] Roles roles() const;

  /// That the common axes are a whole state.
  void check_whole(const Roles& roles) const;

  /// A track's state under the operation's motion.
  struct State {
    std::vector<std::string> names;  ///< Empty if the axes have none
    int dim = 0;
    std::vector<int> place;  ///< Of each common axis, or −1 for one that `Motion::measure` assigns
  };

  [[nodiscard]] State state() const;

 private:
  static int position_of(const std::vector<std::string>& names, std::string_view name);
  [[nodiscard]] bool is_measured(std::string_view name) const { return position_of(measured_, name) >= 0; }
  [[nodiscard]] std::vector<std::string> kinematic_state(const Roles& roles) const;
  [[nodiscard]] std::vector<std::string> stated_axes() const;
  void refuse_half_a_sighting(std::string_view need) const;

  const Operation& operation_;
  std::vector<std::string> kept_;
  std::vector<std::string> measured_;
  std::vector<std::string> common_;
  std::vector<int> place_;
};

/// How many derivatives a motion has in its state. A model has none.
int order_of(std::string_view motion);

/// The assignments of a motion, or nothing if it is linear and built in.
std::string_view model_of(std::string_view motion);

inline bool has_models(const Motion& motion) {
  return !model_of(motion.model).empty() || !motion.measure.empty();
}

}  // namespace fusegrad::engine
