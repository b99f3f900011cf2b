#include "engine/dispatch/axis_names.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>
#include <utility>

#include "engine/compiler/parser.hpp"
#include "engine/dispatch/check.hpp"

namespace fusegrad::engine {
namespace {

using ThreeNames = std::array<std::string_view, 3>;

constexpr ThreeNames kSighting{"range", "bearing", "elevation"};
constexpr ThreeNames kPosition{"x", "y", "z"};
constexpr ThreeNames kOrientation{"roll", "pitch", "yaw"};
constexpr ThreeNames kLevelPrefixes{"", "v", "a"};
constexpr ThreeNames kMotions{"random-walk", "constant-velocity", "constant-acceleration"};
constexpr std::string_view kConstantTurn = "constant-turn";

/// The chord of the arc, which has no quotient by the turn.
constexpr std::string_view kTurnModel =
    "x = x + speed*dt*sinc(turn*dt/2)*cos(yaw + turn*dt/2);"
    "y = y + speed*dt*sinc(turn*dt/2)*sin(yaw + turn*dt/2);"
    "yaw = yaw + turn*dt";

std::string listed(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text.append(text.empty() ? "" : ",").append(name);
  return text;
}

}  // namespace

std::string_view model_of(std::string_view motion) {
  if (motion == kConstantTurn) return kTurnModel;
  return motion.find('=') != std::string_view::npos ? motion : "";
}

int order_of(std::string_view motion) {
  if (!model_of(motion).empty()) return 0;
  const auto* found = std::ranges::find(kMotions, motion);
  if (found == kMotions.end()) {
    refuse("there is no `motion` named '", motion, "'; choose from random-walk, constant-velocity, ",
           "constant-acceleration, constant-turn, or write assignments such as x = x + speed*dt");
  }
  return static_cast<int>(found - kMotions.begin());
}

bool AxisNames::has_sighting() const {
  const auto is_converted = [&](std::string_view name) {
    return position_of(kept_, name) >= 0 && !is_measured(name);
  };
  return is_converted("range") && is_converted("bearing");
}

int AxisNames::position_of(const std::vector<std::string>& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  return found != names.end() ? static_cast<int>(found - names.begin()) : -1;
}

AxisNames::AxisNames(const Operation& operation, int given_dim)
    : operation_(operation),
      kept_(operation.names),
      measured_(assigned_in(operation.motion.measure)),
      place_(operation.sensors.kept_dim(given_dim)) {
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
    if (position_of(common_, name) < 0 || is_measured(name)) continue;
    refuse(need, " needs a whole sighting, with both range and bearing, but the axes are ", listed(kept_),
           "; leave ", name, " out with `axes`, give it another name, or assign it in a track's `measure`");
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
  if (measured_.empty() && !axes.angles.exists() &&
      std::ranges::none_of(axes.vectors, &kernels::Triple::exists)) {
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
  if (!model_of(motion).empty()) {
    const std::vector<std::string> state = stated_axes();
    for (const std::string& name : common_) roles.axes[roles.bases++] = {position_of(state, name), 0};
    return roles;
  }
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
  if (!model_of(operation_.motion.model).empty()) {
    const std::vector<std::string> state = stated_axes();
    if (std::ranges::is_permutation(state, common_)) return;
    refuse("`motion` predicts the whole state ", listed(state), ", but the messages have ", listed(common_),
           "; use track");
  }
  if (roles.state_dim() == common_dim()) return;
  if (common_.empty()) {
    refuse("`motion` ", operation_.motion.model,
           " predicts whole states, so it must know which axes are rates; give ",
           "`names`, such as x,y,vx,vy");
  }
  refuse("`motion` ", operation_.motion.model, " predicts the whole state ", listed(kinematic_state(roles)),
         ", but the messages have only ", listed(common_),
         "; choose a motion with fewer derivatives, or use track");
}

/// Those that the motion names, or else the messages' own.
std::vector<std::string> AxisNames::stated_axes() const {
  const Motion& motion = operation_.motion;
  if (common_.empty()) refuse("a model, or a `state`, needs named axes; give `names`, such as x,y");
  std::vector<std::string> names = motion.state;
  if (const std::set distinct(names.begin(), names.end());
      distinct.size() < names.size() || distinct.contains(""))
    refuse("`state` must name each axis, and no two alike: ", listed(names));
  if (motion.model == kConstantTurn) {
    const std::vector<std::string> own{"x", "y", "speed", "yaw", "turn"};
    const auto is_stated = [&](const std::string& name) { return position_of(names, name) >= 0; };
    if (names.empty()) names = own;
    if (!std::ranges::all_of(own, is_stated)) refuse("the `state` of constant-turn must have ", listed(own));
  }
  if (!names.empty()) return names;
  std::ranges::copy_if(common_, std::back_inserter(names),
                       [&](const std::string& name) { return !is_measured(name); });
  if (names.empty())
    refuse("`measure` assigns every axis of the messages, so `state` must name those of the track");
  return names;
}

AxisNames::State AxisNames::state() const {
  const Motion& motion = operation_.motion;
  State state;
  if (!has_models(motion) && motion.state.empty()) {
    const Roles own = roles();
    state = {kinematic_state(own), own.state_dim(), {}};
    for (int axis = 0; axis < common_dim(); ++axis) state.place.push_back(own.in_state(axis));
    return state;
  }
  state.names = stated_axes();
  if (model_of(motion.model).empty()) {
    const Operation plain{.name = operation_.name, .names = state.names, .motion = {.model = motion.model}};
    state.names = AxisNames(plain, static_cast<int>(state.names.size())).state().names;
  }
  state.dim = static_cast<int>(state.names.size());
  for (const std::string& name : common_) {
    state.place.push_back(is_measured(name) ? -1 : position_of(state.names, name));
    if (is_measured(name) == (position_of(state.names, name) < 0)) continue;
    if (is_measured(name))
      refuse("`measure` assigns ", name, ", which is in the state ", listed(state.names),
             "; use `correct` for that");
    refuse("the messages have the axis ", name, ", but the state ", listed(state.names),
           " does not; add it to `state`, assign it in `measure`, or leave it out with `axes`");
  }
  return state;
}

std::vector<std::string> AxisNames::kinematic_state(const Roles& roles) const {
  std::vector<std::string> names(common_.empty() ? 0 : roles.state_dim());
  for (std::size_t axis = 0; axis < common_.size(); ++axis) {
    for (int level = 0; level <= roles.order && roles.axes[axis].level == 0; ++level)
      names[level * roles.bases + roles.axes[axis].base] = std::string(kLevelPrefixes[level]) + common_[axis];
  }
  return names;
}

}  // namespace fusegrad::engine
