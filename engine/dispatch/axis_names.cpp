#include "engine/dispatch/axis_names.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>
#include <utility>

#include "engine/dispatch/check.hpp"

namespace fusegrad::engine {
namespace {

using ThreeNames = std::array<std::string_view, 3>;

constexpr ThreeNames kSighting{"range", "bearing", "elevation"};
constexpr ThreeNames kPosition{"x", "y", "z"};
constexpr ThreeNames kOrientation{"roll", "pitch", "yaw"};
constexpr ThreeNames kLevelPrefixes{"", "v", "a"};
constexpr ThreeNames kMotions{"random-walk", "constant-velocity", "constant-acceleration"};

std::string listed(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text.append(text.empty() ? "" : ",").append(name);
  return text;
}

}  // namespace

int order_of(std::string_view motion) {
  const auto* found = std::ranges::find(kMotions, motion);
  if (found == kMotions.end())
    refuse("there is no `motion` named '", motion,
           "'; choose from random-walk, constant-velocity, constant-acceleration");
  return static_cast<int>(found - kMotions.begin());
}

int AxisNames::position_of(const std::vector<std::string>& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  return found != names.end() ? static_cast<int>(found - names.begin()) : -1;
}

AxisNames::AxisNames(const Operation& operation, int given_dim)
    : operation_(operation), kept_(operation.names), place_(operation.sensors.kept_dim(given_dim)) {
  std::iota(place_.begin(), place_.end(), 0);
  if (kept_.empty()) return;
  if (std::cmp_not_equal(kept_.size(), given_dim))
    refuse("`names` has ", kept_.size(), " names, but the estimates have ", given_dim, " axes");
  if (const std::set distinct(kept_.begin(), kept_.end());
      distinct.size() < kept_.size() || distinct.contains(""))
    refuse("`names` must name each axis, and no two alike: ", listed(kept_));
  if (!operation.sensors.fits(given_dim))
    refuse("`axes` and `angles` must name axes from 0 to ", given_dim - 1);
  if (!operation.sensors.axes.empty()) kept_.clear();
  for (const int axis : operation.sensors.axes) kept_.push_back(operation.names[axis]);

  for (std::size_t axis = 0; axis < kept_.size(); ++axis) {
    const auto* sighted = has_sighting() ? std::ranges::find(kSighting, kept_[axis]) : kSighting.end();
    const std::string name(sighted != kSighting.end() ? kPosition[sighted - kSighting.begin()] : kept_[axis]);
    if (position_of(common_, name) < 0) common_.push_back(name);
    place_[axis] = position_of(common_, name);
  }
}

std::vector<int> AxisNames::angles() const {
  std::set<int> found;
  for (const int axis : operation_.sensors.angles) {
    if (kept_.empty() || kept_[axis] == common_[place_[axis]]) found.insert(place_[axis]);
  }
  for (const std::string_view name : {kOrientation[0], kOrientation[1], kOrientation[2], kSighting[1]})
    found.insert(position_of(common_, name));
  found.erase(-1);
  return {found.begin(), found.end()};
}

kernels::FrameAxes AxisNames::frame() const {
  kernels::FrameAxes axes{};
  for (int i = 0; i < 3; ++i) {
    if (has_sighting()) axes.sighting.axis[i] = position_of(kept_, kSighting[i]);
    axes.angles.axis[i] = position_of(common_, kOrientation[i]);
    for (int level = 0; level < 3; ++level)
      axes.vectors[level].axis[i] =
          position_of(common_, std::string(kLevelPrefixes[level]).append(kPosition[i]));
  }
  return axes;
}

void AxisNames::refuse_half_a_sighting(std::string_view need) const {
  for (const std::string_view name : kSighting) {
    if (position_of(common_, name) < 0) continue;
    refuse(need, " needs a whole sighting, with both range and bearing, but the axes are ", listed(kept_),
           "; leave ", name, " out with `axes`, or give it another name");
  }
}

void AxisNames::check_pose(std::string_view input, int size) const {
  if (size != 3 && size != 6)
    refuse("a ", input, " is (x, y, yaw) or (x, y, z, roll, pitch, yaw), but this one has ", size,
           " numbers");
  if (common_.empty())
    refuse("a ", input, " needs to know which axes are positions; give `names`, such as x,y");
  refuse_half_a_sighting("a " + std::string(input));
  const kernels::FrameAxes axes = frame();
  if (!axes.angles.exists() && std::ranges::none_of(axes.vectors, &kernels::Triple::exists)) {
    refuse("there is a ", input, ", but none of the axes ", listed(kept_),
           " is a position, a sighting or an ",
           "orientation; call them x,y or range,bearing, in the header or with `names`");
  }
  for (const std::string& name : common_) {
    const bool is_rate =
        (name[0] == 'v' || name[0] == 'a') && std::ranges::count(kOrientation, name.substr(1)) > 0;
    if (size == 6 && is_rate)
      refuse("a ", input, " in three dimensions cannot turn ", name,
             ", the rate of an angle; leave it out with `axes`");
  }
}

AxisNames::Roles AxisNames::roles() const {
  const std::string& motion = operation_.motion.model;
  Roles roles{.axes = std::vector<kernels::MotionAxis>(common_dim()), .order = order_of(motion)};
  refuse_half_a_sighting("`motion`");
  const auto parent_of = [&](int axis) {
    const bool derived = !common_.empty() && (common_[axis][0] == 'v' || common_[axis][0] == 'a');
    return derived ? position_of(common_, common_[axis].substr(1)) : -1;
  };
  for (int axis = 0; axis < common_dim(); ++axis) {
    if (parent_of(axis) < 0) roles.axes[axis] = {roles.bases++, 0};
  }
  for (int axis = 0; axis < common_dim(); ++axis) {
    const int parent = parent_of(axis);
    if (parent < 0) continue;
    roles.axes[axis] = {roles.axes[parent].base, common_[axis][0] == 'v' ? 1 : 2};
    if (roles.axes[axis].level > roles.order || parent_of(parent) >= 0) {
      refuse(
          "`motion` ", motion, " has no axis ", common_[axis],
          ", but the messages do; choose a motion with more derivatives, or leave the axis out with `axes`");
    }
  }
  return roles;
}

void AxisNames::check_whole(const Roles& roles) const {
  if (roles.state_dim() == common_dim()) return;
  if (common_.empty()) {
    refuse("`motion` ", operation_.motion.model,
           " predicts whole states, so it must know which axes are rates; give ",
           "`names`, such as x,y,vx,vy");
  }
  refuse("`motion` ", operation_.motion.model, " predicts the whole state ", listed(state(roles)),
         ", but the messages have only ", listed(common_),
         "; choose a motion with fewer derivatives, or use track");
}

std::vector<std::string> AxisNames::state(const Roles& roles) const {
  std::vector<std::string> names(common_.empty() ? 0 : roles.state_dim());
  for (std::size_t axis = 0; axis < common_.size(); ++axis) {
    for (int level = 0; level <= roles.order && roles.axes[axis].level == 0; ++level)
      names[level * roles.bases + roles.axes[axis].base] = std::string(kLevelPrefixes[level]) + common_[axis];
  }
  return names;
}

}  // namespace fusegrad::engine
