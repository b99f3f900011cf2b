/// What the names of the axes mean. docs/frames.md lists the names.
///
///     const fusegrad::StateSpace space({"range", "bearing", "yaw"});
///     space.common();  // x, y, yaw
///     space.angles();  // 2
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/rotations.hpp"
#include "fusegrad/sensors.hpp"

namespace fusegrad {

/// The axes of some messages at two points: those that `Sensors::axes` keeps, and the common axes that they
/// become once a sighting is a position. A name has the same meaning in any letter case.
class StateSpace {
 public:
  /// With no names, any number of plain axes will do. `measure` is that of a track's `Motion`. Throws
  /// `std::invalid_argument` for a name that is empty or repeated, or if `sensors` name an axis that is not
  /// there.
  explicit StateSpace(const std::vector<std::string>& names = {}, const Sensors& sensors = {},
                      std::string_view measure = {});

  [[nodiscard]] bool has_names() const { return !kept_.empty(); }
  [[nodiscard]] const std::vector<std::string>& kept() const { return kept_; }
  [[nodiscard]] const std::vector<std::string>& common() const { return common_; }
  [[nodiscard]] int common_dim(int kept_dim) const {
    return has_names() ? static_cast<int>(common_.size()) : kept_dim;
  }
  /// The common axis that each kept axis becomes.
  [[nodiscard]] const std::vector<int>& place() const { return place_; }
  /// The common axes that wrap, by their names or by `Sensors::angles`.
  [[nodiscard]] const std::vector<int>& angles() const { return angles_; }
  /// The position of a common axis, or −1 if there is none of that name.
  [[nodiscard]] int find(std::string_view name) const;

  /// The common axes that are a rotation, if any are.
  [[nodiscard]] const std::optional<Orientation>& orientation() const { return orientation_; }

  /// Whether a range and a bearing become a position. They do not if `measure` assigns either.
  [[nodiscard]] bool has_sighting() const { return has_sighting_; }
  /// Whether `measure` assigns this axis.
  [[nodiscard]] bool is_measured(std::string_view name) const;
  /// Whether a pose of 3 or 6 numbers can move these axes.
  [[nodiscard]] bool takes_pose(int size) const;
  /// Says why a pose or a mount of this size has nothing to move. The text is empty if it has something.
  [[nodiscard]] std::string pose_fault(std::string_view input, int size) const;
  /// Says why `user` cannot take a range without a bearing. The text is empty if the axes have no such half.
  [[nodiscard]] std::string half_sighting_fault(std::string_view user) const;

  /// Two kept axes, of which one says how fast the other changes.
  struct Rate {
    int rate;
    int of;
  };

  [[nodiscard]] std::vector<Rate> rates() const;
  /// Whether a common axis is a rate or an acceleration.
  [[nodiscard]] bool is_rate(int axis) const;

  /// Whether an axis of this name wraps.
  static bool is_angle(std::string_view name);
  /// Whether an axis of this name is an angle, or the rate or acceleration of one.
  static bool is_angular(std::string_view name);
  /// Whether an axis of this name is part of a sighting, a position or an orientation, or a rate of one.
  static bool has_meaning(std::string_view name);

 private:
  std::vector<std::string> kept_;
  std::vector<std::string> measured_;
  std::vector<std::string> common_;
  std::vector<int> place_;
  std::vector<int> angles_;
  std::optional<Orientation> orientation_;
  bool has_sighting_ = false;
};

}  // namespace fusegrad
