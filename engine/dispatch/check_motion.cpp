#include "engine/dispatch/check_motion.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/dispatch/axis_names.hpp"
#include "engine/dispatch/check.hpp"
#include "engine/dispatch/models.hpp"
#include "kernels/ops/frames/to_common.hpp"

namespace fusegrad::engine {
namespace {

using kernels::Extent;

void check_motion_settings(const Call& call) {
  const Motion& motion = call.operation->motion;
  const std::string_view name = call.declaration->name;
  const bool tracks = call.declaration->pattern == kernels::Pattern::scan;
  if (!(motion.max_age >= 0)) refuse("`max_age` must be 0 or more");
  if (!(motion.initial_variance >= 0) || std::isinf(motion.initial_variance))
    refuse("`initial_variance` must be finite, and 0 or more");
  if (motion.restart_after < 0) refuse("`restart_after` must be 0, for never, or more");
  if (motion.smooth && !tracks) refuse("only a track can be smoothed");
  if (!tracks && !motion.initial.empty()) refuse("only a track has `initial` values");
  if (!tracks && !motion.measure.empty() && name != kernels::ToCommon::kInfo.name)
    refuse("only a track has a `measure`");
  if (motion.model.empty() &&
      (!motion.state.empty() || (tracks && !(motion.measure.empty() && motion.initial.empty()))))
    refuse("`state`, `measure` and `initial` need a `motion`");
  if (call.declaration->takes_motion) return;
  if (!motion.model.empty()) refuse(name, " takes no `motion` here; run predict first");
  if (std::isfinite(motion.max_age)) refuse("`max_age` needs a `motion`");
}

void check_densities(const Call& call, const ArrayViews& arrays, int bases) {
  if (!arrays.contains("time")) refuse("`motion` needs the time of each message");
  if (!arrays.contains("process_noise"))
    refuse("`motion` needs `process_noise`, the density of its white noise");
  const int densities = call.sizes[Extent::densities];
  if (densities != 1 && densities != bases)
    refuse("`process_noise` has ", densities, " numbers; give one, or one for each of the ", bases,
           " base axes");
}

/// Compiles the call's models, if it has any, and checks the array of their parameters.
void check_models(const Call& call, const ArrayViews& arrays, const std::string& port, std::size_t names,
                  bool has_any) {
  if (!has_any && (names > 0 || arrays.contains(port)))
    refuse(port, " needs a model that has those parameters");
  static_cast<void>(CallModels(call));
  if (std::cmp_not_equal(call.sizes[Extent::model], names))
    refuse("the model has ", names, " parameters, but ", port, " has ", call.sizes[Extent::model],
           " numbers");
}

void check_initial(const Motion& motion, const std::vector<std::string>& state) {
  for (const auto& [name, value] : motion.initial) {
    if (std::ranges::count(state, name) == 0)
      refuse("`initial` has ", name, ", which is not an axis of the state");
    if (!std::isfinite(value)) refuse("`initial` must be finite, but ", name, " is not");
  }
}

/// With a transition in place of a motion.
void settle_own_state(Call& call, const ArrayViews& arrays) {
  const Motion& motion = call.operation->motion;
  int& k = call.sizes[Extent::k];
  if (arrays.contains("process_noise"))
    refuse("`process_noise` belongs to a `motion`; with a transition, give noise");
  if (std::isfinite(motion.max_age) && !arrays.contains("time"))
    refuse("`max_age` needs the time of each message");
  if (k == 0) k = call.sizes.d();
  if (k < call.sizes.d() && !arrays.contains("matrix"))
    refuse("the messages have ", call.sizes.d(), " axes and the state only ", k,
           ", so matrix cannot be left out");
}

void settle_state(Call& call, const ArrayViews& arrays, const AxisNames& names) {
  const Motion& motion = call.operation->motion;
  int& k = call.sizes[Extent::k];
  if (arrays.contains("prior_mean") != arrays.contains("prior_cov"))
    refuse("a prior needs a mean and a covariance");
  if (motion.model.empty() != arrays.contains("transition"))
    refuse("a track needs one of `motion` and transition");
  if (arrays.contains("frame") && motion.measure.empty()) refuse("frame is only for a `measure`");
  if (arrays.contains("matrix") && (has_models(motion) || !motion.state.empty() || !motion.initial.empty()))
    refuse("matrix goes with no model, `state` or `initial`; assign the messages' axes in `measure`");
  if (motion.model.empty()) return settle_own_state(call, arrays);
  if (arrays.contains("noise"))
    refuse("noise belongs to a transition; with a `motion`, give `process_noise`");
  const int levels = order_of(motion.model) + 1;
  const int wanted = arrays.contains("matrix") && k > 0 ? k - k % levels : names.state().dim;
  if (!motion.initial.empty()) check_initial(motion, names.state().names);
  if (k > 0 && k != wanted) {
    refuse("the arrays have a state of ", k, " axes, but `motion` ", motion.model, " needs ",
           arrays.contains("matrix") ? "a multiple of " + std::to_string(levels) : std::to_string(wanted));
  }
  k = wanted;
  check_densities(call, arrays, k / levels);
}

void settle_conversion(Call& call, const ArrayViews& arrays, const AxisNames& names) {
  const Operation& operation = *call.operation;
  call.sizes[Extent::k] = names.common_dim();
  if (arrays.contains("mount")) names.check_pose("mount", call.sizes[Extent::mount]);
  if (arrays.contains("pose")) names.check_pose("pose", call.sizes[Extent::pose]);
  if (arrays.contains("pose_cov") && !arrays.contains("pose")) refuse("pose_cov was given, but no pose");
  if (arrays.contains("pose_cov") && !operation.motion.measure.empty())
    refuse("`measure` takes each pose as exact, so the poses must come without their covariances");
  const Correction& correct = operation.correct;
  if (correct.models.size() > 1 && !arrays.contains("sender"))
    refuse("a `correct` for each sender needs each message's sender");
  check_models(call, arrays, "correct_params", correct.parameters.size(),
               std::ranges::count(correct.models, "") < std::ssize(correct.models));
}

}  // namespace

void check_frames_and_motion(Call& call, const ArrayViews& arrays) {
  check_motion_settings(call);
  const Declaration& declared = *call.declaration;
  const Operation& operation = *call.operation;
  const bool converts = declared.name == kernels::ToCommon::kInfo.name;
  if (!operation.correct.models.empty() && !converts)
    refuse(declared.name, " takes no `correct` here; run to_common first");
  if (operation.names.empty() && !converts && !declared.takes_motion) return;
  if (!declared.takes_sensors) refuse(declared.name, " takes no names");
  if (operation.sensors.gate > 0 && declared.pattern == kernels::Pattern::map && !declared.takes_cost)
    refuse(declared.name, " takes no `gate`");

  const AxisNames names(operation, call.given_dim);
  if (converts) {
    settle_conversion(call, arrays, names);
  } else if (names.has_sighting()) {
    refuse(declared.name, " takes no sightings here; run to_common first");
  } else if (declared.pattern == kernels::Pattern::scan) {
    settle_state(call, arrays, names);
    if (const int dim = std::max(call.sizes.d(), call.sizes.k()); dim > kMaxStateDim)
      refuse("a track's state and messages have at most ", kMaxStateDim, " axes, and these need ", dim);
  } else if (declared.takes_motion) {
    const AxisNames::Roles roles = names.roles();
    names.check_whole(roles);
    check_densities(call, arrays, roles.bases);
    if (has_models(operation.motion) && call.sizes.d() > kMaxStateDim)
      refuse("a model takes at most ", kMaxStateDim, " axes");
  }
  if (declared.takes_motion)
    check_models(call, arrays, "motion_params", operation.motion.parameters.size(),
                 has_models(operation.motion));
}

}  // namespace fusegrad::engine
