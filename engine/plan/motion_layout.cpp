#include "engine/plan/motion_layout.hpp"

#include <algorithm>
#include <iterator>

#include "engine/plan/axis_roles.hpp"

namespace fusegrad::engine {
namespace {

constexpr ThreeNames kMotions{"random-walk", "constant-velocity", "constant-acceleration"};
constexpr std::string_view kConstantTurn = "constant-turn";
/// The step is the chord of the arc, so that nothing is divided by the turn.
constexpr std::string_view kTurnModel =
    "x = x + speed*dt*sinc(turn*dt/2)*cos(yaw + turn*dt/2);"
    "y = y + speed*dt*sinc(turn*dt/2)*sin(yaw + turn*dt/2);"
    "yaw = yaw + turn*dt";

/// The layout under a built-in linear motion, where `vx` is the rate of `x` and `ax` its acceleration.
MotionLayout kinematic_layout(const StateSpace& space, const std::string& motion, int dim) {
  MotionLayout layout{.order = order_of(motion), .axes = std::vector<kernels::MotionAxis>(dim)};
  if (const std::string fault = space.half_sighting_fault("`motion`"); !fault.empty()) refuse(fault);
  const std::vector<std::string>& common = space.common();
  const auto parent_of = [&](int axis) {
    return space.has_names() && level_of(common[axis]) > 0 ? space.find(common[axis].substr(1)) : -1;
  };
  for (int axis = 0; axis < dim; ++axis) {
    if (parent_of(axis) < 0) layout.axes[axis] = {layout.bases++, 0};
  }
  layout.names.resize(space.has_names() ? layout.state_dim() : 0);
  for (int axis = 0; axis < dim; ++axis) {
    kernels::MotionAxis& own = layout.axes[axis];
    if (const int parent = parent_of(axis); parent >= 0) {
      own = {layout.axes[parent].base, level_of(common[axis])};
      if (own.level > layout.order || parent_of(parent) >= 0) {
        refuse("`motion` ", motion, " has no axis ", common[axis],
               ", but the messages do; choose a motion with more derivatives, or leave the axis out with "
               "`axes`");
      }
    }
    layout.place.push_back(own.level * layout.bases + own.base);
    for (int level = 0; space.has_names() && own.level == 0 && level <= layout.order; ++level)
      layout.names[level * layout.bases + own.base] = std::string(kLevelPrefixes[level]) + common[axis];
  }
  return layout;
}

/// The axes that `Motion::state` names, or else those of the messages that `measure` does not assign.
std::vector<std::string> stated_axes(const StateSpace& space, const Motion& motion) {
  if (!space.has_names()) refuse("a model, or a `state`, needs named axes; give `names`, such as x,y");
  std::vector<std::string> names = motion.state;
  check_distinct("state", names);
  if (motion.model == kConstantTurn) {
    const std::vector<std::string> own{"x", "y", "speed", "yaw", "turn"};
    const auto is_stated = [&](const std::string& name) { return std::ranges::count(names, name) > 0; };
    if (names.empty()) names = own;
    if (!std::ranges::all_of(own, is_stated)) refuse("the `state` of constant-turn must have ", listed(own));
  }
  if (!names.empty()) return names;
  std::ranges::copy_if(space.common(), std::back_inserter(names),
                       [&](const std::string& name) { return !space.is_measured(name); });
  if (names.empty())
    refuse("`measure` assigns every axis of the messages, so `state` must name those of the track");
  return names;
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

MotionLayout MotionLayout::of_prediction(const StateSpace& space, const Motion& motion, int dim) {
  if (!model_of(motion.model).empty()) {
    MotionLayout layout{.bases = dim, .names = stated_axes(space, motion)};
    if (!std::ranges::is_permutation(layout.names, space.common())) {
      refuse("`motion` predicts the whole state ", listed(layout.names), ", but the messages have ",
             listed(space.common()), "; use track");
    }
    for (const std::string& name : space.common()) layout.axes.push_back({find_name(layout.names, name), 0});
    return layout;
  }
  MotionLayout layout = kinematic_layout(space, motion.model, dim);
  if (layout.state_dim() == dim) return layout;
  if (!space.has_names()) {
    refuse("`motion` ", motion.model,
           " predicts whole states, so it must know which axes are rates; give `names`, such as x,y,vx,vy");
  }
  refuse("`motion` ", motion.model, " predicts the whole state ", listed(layout.names),
         ", but the messages have only ", listed(space.common()),
         "; choose a motion with fewer derivatives, or use track");
}

MotionLayout MotionLayout::of_track(const StateSpace& space, const Motion& motion, int dim) {
  if (!has_models(motion) && motion.state.empty()) return kinematic_layout(space, motion.model, dim);
  const std::vector<std::string> stated = stated_axes(space, motion);
  const auto count = static_cast<int>(stated.size());
  MotionLayout layout = model_of(motion.model).empty()
                            ? kinematic_layout(StateSpace(stated), motion.model, count)
                            : MotionLayout{.bases = count, .names = stated};
  layout.axes.clear();
  layout.place.clear();
  for (const std::string& name : space.common()) {
    const int place = layout.place.emplace_back(find_name(layout.names, name));
    if (space.is_measured(name) && place >= 0)
      refuse("`measure` assigns ", name, ", which is in the state ", listed(layout.names),
             "; use `correct` for that");
    if (!space.is_measured(name) && place < 0) {
      refuse("the messages have the axis ", name, ", but the state ", listed(layout.names),
             " does not; add it to `state`, assign it in `measure`, or leave it out with `axes`");
    }
  }
  return layout;
}

}  // namespace fusegrad::engine
