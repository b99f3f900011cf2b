#include "fusegrad/state_space.hpp"

#include <algorithm>
#include <set>
#include <string>

#include "engine/compiler/parser.hpp"
#include "engine/plan/axis_roles.hpp"
#include "engine/plan/motion_layout.hpp"

namespace fusegrad {

using engine::find_name;
using engine::kOrientation;
using engine::kRotationVector;
using engine::kSighting;

namespace {

std::optional<Orientation> orientation_in(const StateSpace& space) {
  std::optional<Orientation> found;
  for (const auto& [names, form] :
       {std::pair{kOrientation, Rotation::Form::angles}, {kRotationVector, Rotation::Form::vector}}) {
    const std::array axes{space.find(names[0]), space.find(names[1]), space.find(names[2])};
    if (std::ranges::min(axes) < 0) continue;
    if (found) engine::refuse("the axes have an orientation twice: as roll, pitch, yaw and as rx, ry, rz");
    found = {axes, form};
  }
  return found;
}

}  // namespace

StateSpace::StateSpace(const std::vector<std::string>& names, const Sensors& sensors,
                       std::string_view measure)
    : angles_(sensors.angles) {
  if (names.empty()) return;
  engine::check_distinct("names", names);
  sensors.check();
  if (!sensors.fits(static_cast<int>(names.size())))
    engine::refuse("`axes` and `angles` must name axes from 0 to ", names.size() - 1);
  if (sensors.axes.empty()) kept_ = names;
  for (const int axis : sensors.axes) kept_.push_back(names[axis]);

  measured_ = engine::assigned_in(measure);
  const auto is_converted = [&](std::string_view name) {
    return find_name(kept_, name) >= 0 && !is_measured(name);
  };
  has_sighting_ = is_converted("range") && is_converted("bearing");
  for (const std::string& own : kept_) {
    const int sighted = has_sighting_ ? find_name(kSighting, own) : -1;
    const std::string_view name = sighted >= 0 ? engine::kPosition[sighted] : own;
    const int known = has_sighting_ && find_name(engine::kPosition, name) >= 0 ? find(name) : -1;
    place_.push_back(known >= 0 ? known : static_cast<int>(common_.size()));
    if (known < 0) common_.emplace_back(name);
  }

  std::set<int> wrapped;
  for (const int axis : sensors.angles) {
    if (kept_[axis] == common_[place_[axis]]) wrapped.insert(place_[axis]);
  }
  for (int axis = 0; axis < std::ssize(common_); ++axis) {
    if (is_angle(common_[axis])) wrapped.insert(axis);
  }
  angles_.assign(wrapped.begin(), wrapped.end());
  orientation_ = orientation_in(*this);
}

int StateSpace::find(std::string_view name) const { return find_name(common_, name); }

bool StateSpace::is_measured(std::string_view name) const { return find_name(measured_, name) >= 0; }

bool StateSpace::is_angle(std::string_view name) {
  return find_name(kOrientation, name) >= 0 || engine::is_same_name(name, "bearing");
}

bool StateSpace::is_angular(std::string_view name) {
  const std::string_view base = name.substr(engine::level_of(name) > 0 ? 1 : 0);
  return is_angle(base) || find_name(kRotationVector, base) >= 0 || engine::is_same_name(name, "elevation") ||
         engine::is_same_name(name, "turn");
}

bool StateSpace::has_meaning(std::string_view name) {
  const std::string_view base = name.substr(engine::level_of(name) > 0 ? 1 : 0);
  return find_name(kSighting, name) >= 0 || find_name(engine::kPosition, base) >= 0 ||
         find_name(kOrientation, base) >= 0;
}

std::vector<StateSpace::Rate> StateSpace::rates() const {
  std::vector<Rate> all;
  for (int axis = 0; axis < std::ssize(kept_); ++axis) {
    const auto add = [&](const std::string& name) {
      if (const int of = find_name(kept_, name); of >= 0) all.push_back({axis, of});
    };
    const std::string& name = kept_[axis];
    if (const int level = engine::level_of(name); level > 0)
      add(std::string(engine::kLevelPrefixes[level - 1]) + name.substr(1));
    if (engine::is_same_name(name, "turn")) add("yaw");
    if (engine::is_same_name(name, "speed")) std::ranges::for_each(std::array{"x", "y"}, add);
  }
  return all;
}

bool StateSpace::is_rate(int axis) const {
  if (!has_names()) return false;
  const std::string& name = common_[axis];
  return (engine::level_of(name) > 0 && (has_meaning(name) || find(name.substr(1)) >= 0)) ||
         engine::is_same_name(name, "speed") || engine::is_same_name(name, "turn");
}

std::string StateSpace::half_sighting_fault(std::string_view user) const {
  for (const std::string_view name : kSighting) {
    if (find(name) < 0 || is_measured(name)) continue;
    return engine::joined(user, " needs a whole sighting, with both range and bearing, but the axes are ",
                          engine::listed(kept_), "; leave ", name,
                          " out with `axes`, give it another name, or assign it in a track's `measure`");
  }
  return {};
}

std::string StateSpace::pose_fault(std::string_view input, int size) const {
  using engine::joined;
  if (size != 3 && size != 6)
    return joined("a ", input, " is (x, y, yaw) or (x, y, z, roll, pitch, yaw), but this one has ", size,
                  " numbers");
  if (!has_names())
    return joined("a ", input, " needs to know which axes are positions; give `names`, such as x,y");
  if (std::string fault = half_sighting_fault("a " + std::string(input)); !fault.empty()) return fault;
  const kernels::FrameAxes axes = engine::frame_axes(*this);
  if (measured_.empty() && !axes.angles.exists() &&
      std::ranges::none_of(axes.vectors, &kernels::Triple::exists)) {
    return joined("there is a ", input, ", but none of the axes ", engine::listed(kept_),
                  " is a position, a sighting or an orientation; call them x,y or range,bearing, in the "
                  "header or with `names`");
  }
  for (const std::string& name : common_) {
    if (size == 6 && !orientation_ && engine::level_of(name) > 0 &&
        find_name(kOrientation, name.substr(1)) >= 0)
      return joined("a ", input, " in three dimensions cannot turn ", name,
                    " without all of roll, pitch and yaw; leave it out with `axes`");
  }
  return {};
}

/// Axes that turn together must all be there, or none of them.
bool StateSpace::takes_pose(int size) const {
  const auto is_whole = [turning = size == 3 ? 2 : 3](const kernels::Triple& triple) {
    const auto absent = std::count(triple.axis, triple.axis + turning, -1);
    return absent == 0 || absent == turning;
  };
  const kernels::FrameAxes axes = engine::frame_axes(*this);
  return pose_fault("pose", size).empty() && std::ranges::all_of(axes.vectors, is_whole) &&
         (size == 3 || is_whole(axes.angles));
}

kernels::FrameAxes engine::frame_axes(const StateSpace& space) {
  kernels::FrameAxes axes{};
  const bool is_vector = space.orientation() && space.orientation()->is_vector();
  const ThreeNames& orientation = is_vector ? kRotationVector : kOrientation;
  axes.chart = is_vector ? kernels::Chart::vector : kernels::Chart::angles;
  for (int i = 0; i < 3; ++i) {
    const auto find = [&](int level, const ThreeNames& names) {
      return space.find(std::string(kLevelPrefixes[level]).append(names[i]));
    };
    if (space.has_sighting()) axes.sighting.axis[i] = find_name(space.kept(), kSighting[i]);
    axes.own_angles.axis[i] = find_name(space.kept(), orientation[i]);
    axes.angles.axis[i] = find(0, orientation);
    axes.spin.axis[i] = find(1, orientation);
    for (int level = 0; level < 3; ++level) axes.vectors[level].axis[i] = find(level, kPosition);
    for (int level = 1; level < 3 && space.orientation(); ++level)
      axes.vectors[kernels::FrameAxes::kSpin + level - 1].axis[i] = find(level, orientation);
  }
  return axes;
}

}  // namespace fusegrad
