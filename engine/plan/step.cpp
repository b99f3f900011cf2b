#include "engine/plan/step.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/plan/check.hpp"

namespace fusegrad::engine {
namespace {

void check_cost_and_rule(const Declaration& declared, const Operation& operation) {
  if (declared.takes_cost != operation.cost.has_value())
    refuse(declared.name, declared.takes_cost ? " needs a cost" : " takes no cost");
  if ((declared.pattern == kernels::Pattern::fold) != operation.fusion.has_value())
    refuse(declared.name, operation.fusion ? " takes no rule" : " needs a rule");
  if (operation.within && !operation.fusion) refuse(declared.name, " takes no rule, within senders either");
  if (operation.within) Fusion(*operation.within).check();
  if (operation.fusion) operation.fusion->check();
  if (!operation.cost || !operation.cost->info().of_group) return;
  const std::string_view cost = operation.cost->info().name;
  if (!operation.fusion) refuse(cost, " is the cost of a group; call gradients_through");
  if (operation.fusion->rule != Rule::information)
    refuse(cost, " goes through information, and no other rule");
}

void check_sensors(const Declaration& declared, const Operation& operation) {
  if (!declared.takes_sensors && operation.sensors != Sensors())
    refuse(declared.name, " takes no axes, angles, gate or least variance");
  if (!declared.takes_sensors && !operation.names.empty()) refuse(declared.name, " takes no names");
  operation.sensors.check();
  if (operation.sensors.gate > 0 && declared.pattern == kernels::Pattern::map && !declared.takes_cost)
    refuse(declared.name, " takes no `gate`");
  if (!operation.correct.models.empty() && !declared.converts)
    refuse(declared.name, " takes no `correct` here; run to_common first");
}

void check_motion(const Declaration& declared, const Motion& motion) {
  const bool tracks = declared.tracks();
  if (!(motion.max_age >= 0)) refuse("`max_age` must be 0 or more");
  if (!(motion.initial_variance >= 0)) refuse("`initial_variance` must be 0 or more");
  if (motion.restart_after < 0) refuse("`restart_after` must be 0, for never, or more");
  if (motion.smooth && !tracks) refuse("only a track can be smoothed");
  if (!tracks && !motion.initial.empty()) refuse("only a track has `initial` values");
  if (!tracks && !motion.measure.empty() && !declared.converts) refuse("only a track has a `measure`");
  if (motion.model.empty() &&
      (!motion.state.empty() || (tracks && !(motion.measure.empty() && motion.initial.empty()))))
    refuse("`state`, `measure` and `initial` need a `motion`");
  if (declared.takes_motion && !(tracks && motion.model.empty())) order_of(motion.model);
  if (declared.takes_motion) return;
  if (!motion.model.empty()) refuse(declared.name, " takes no `motion` here; run predict first");
  if (std::isfinite(motion.max_age)) refuse("`max_age` needs a `motion`");
}

void check_initial(const Motion& motion, const MotionLayout* layout) {
  for (const auto& [name, value] : motion.initial) {
    if (layout == nullptr || std::ranges::count(layout->names, name) == 0)
      refuse("`initial` has ", name, ", which is not an axis of the state");
    if (!std::isfinite(value)) refuse("`initial` must be finite, but ", name, " is not");
  }
}

}  // namespace

Step::Step(Operation settings)
    : operation(std::move(settings)), declaration(&declaration_of(operation.name)) {
  const Motion& motion = operation.motion;
  check_cost_and_rule(*declaration, operation);
  check_sensors(*declaration, operation);
  check_motion(*declaration, motion);
  space = StateSpace(operation.names, operation.sensors, motion.measure);
  if (space.has_sighting() && !declaration->converts)
    refuse(declaration->name, " takes no sightings here; run to_common first");
  if (has_models(motion) && space.orientation() && space.orientation()->is_vector() && !declaration->converts)
    refuse("a model takes an orientation as roll, pitch and yaw; name those in `axes`");
  // A model without names has no layout, and is refused by the attempt.
  if (!motion.model.empty() && (space.has_names() || has_models(motion)))
    named_layout = layout(space.common_dim(0));
  check_initial(motion, named_layout.get());
  models = CompiledModels(*this);
}

bool takes_arms(const Step& step) {
  if (!step.declaration->tracks() || !step.named_layout || !step.operation.motion.measure.empty())
    return false;
  const kernels::FrameAxes state = frame_axes(StateSpace(step.named_layout->names));
  return state.angles.exists() && state.vectors[0].exists() &&
         (state.chart == kernels::Chart::angles || step.space.orientation());
}

std::shared_ptr<const MotionLayout> Step::layout(int dim) const {
  if (named_layout) return named_layout;
  const auto make = declaration->tracks() ? MotionLayout::of_track : MotionLayout::of_prediction;
  return std::make_shared<const MotionLayout>(make(space, operation.motion, dim));
}

}  // namespace fusegrad::engine
