/// The checks of a call that depend on frames and motion.
#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <utility>

#include "engine/plan/check.hpp"

namespace fusegrad::engine {
namespace {

using kernels::Extent;

void check_densities(const Call& call, const ArrayViews& arrays, int bases) {
  if (!arrays.contains("time")) refuse("`motion` needs the time of each message");
  if (!arrays.contains("process_noise"))
    refuse("`motion` needs `process_noise`, the density of its white noise");
  const int densities = call.sizes[Extent::densities];
  if (densities != 1 && densities != bases)
    refuse("`process_noise` has ", densities, " numbers; give one, or one for each of the ", bases,
           " base axes");
}

/// Checks that `port` has a number for each of the models' `parameters`.
void check_parameters(const Call& call, const ArrayViews& arrays, std::string_view port,
                      std::size_t parameters) {
  if (call.step->models.empty() && (parameters > 0 || arrays.contains(port)))
    refuse(port, " needs a model that has those parameters");
  if (std::cmp_not_equal(call.sizes[Extent::model], parameters))
    refuse("the model has ", parameters, " parameters, but ", port, " has ", call.sizes[Extent::model],
           " numbers");
}

/// Finds the size of the state of a track that has a transition in place of a motion.
void resolve_own_state(Call& call, const ArrayViews& arrays) {
  int& k = call.sizes[Extent::k];
  if (arrays.contains("process_noise"))
    refuse("`process_noise` belongs to a `motion`; with a transition, give noise");
  if (std::isfinite(call.operation().motion.max_age) && !arrays.contains("time"))
    refuse("`max_age` needs the time of each message");
  if (k == 0) k = call.sizes.d();
  if (k < call.sizes.d() && !arrays.contains("matrix"))
    refuse("the messages have ", call.sizes.d(), " axes and the state only ", k,
           ", so matrix cannot be left out");
}

void resolve_state(Call& call, const ArrayViews& arrays) {
  const Motion& motion = call.operation().motion;
  int& k = call.sizes[Extent::k];
  const bool has_matrix = arrays.contains("matrix");
  if (arrays.contains("prior_mean") != arrays.contains("prior_cov"))
    refuse("a prior needs a mean and a covariance");
  if (arrays.contains("prior_time") && (!arrays.contains("prior_cov") || motion.model.empty()))
    refuse("prior_time needs a prior, and a `motion` to predict it by");
  if (motion.model.empty() != arrays.contains("transition"))
    refuse("a track needs one of `motion` and transition");
  if (arrays.contains("frame") && motion.measure.empty()) refuse("frame is only for a `measure`");
  if (arrays.contains("arm") && (has_matrix || !takes_arms(*call.step)))
    refuse("arm needs a `motion` whose state has a position and an orientation, and no `measure`");
  if (has_matrix && (has_models(motion) || !motion.state.empty() || !motion.initial.empty()))
    refuse("matrix goes with no model, `state` or `initial`; assign the messages' axes in `measure`");
  if (motion.model.empty()) return resolve_own_state(call, arrays);
  if (arrays.contains("noise"))
    refuse("noise belongs to a transition; with a `motion`, give `process_noise`");

  const int levels = order_of(motion.model) + 1;
  if (!has_matrix || k == 0) call.layout = call.step->layout(call.sizes.d());
  const int wanted = call.layout ? call.layout->state_dim() : k - k % levels;
  if (k > 0 && k != wanted) {
    refuse("the arrays have a state of ", k, " axes, but `motion` ", motion.model, " needs ",
           has_matrix ? "a multiple of " + std::to_string(levels) : std::to_string(wanted));
  }
  k = wanted;
  check_densities(call, arrays, k / levels);
}

void resolve_conversion(Call& call, const ArrayViews& arrays) {
  const Operation& operation = call.operation();
  call.sizes[Extent::k] = call.step->space.common_dim(call.sizes.d());
  for (const auto& [input, extent] :
       {std::pair{"mount", Extent::mount}, {"pose", Extent::pose}, {"lever", Extent::lever}}) {
    if (!arrays.contains(input)) continue;
    if (const std::string fault = call.step->space.pose_fault(input, call.sizes[extent]); !fault.empty())
      refuse(fault);
  }
  if (arrays.contains("pose_cov") && !arrays.contains("pose")) refuse("pose_cov was given, but no pose");
  if (arrays.contains("pose_cov") && !operation.motion.measure.empty())
    refuse("`measure` takes each pose as exact, so the poses must come without their covariances");
  if (operation.correct.models.size() > 1 && !arrays.contains("sender"))
    refuse("a `correct` for each sender needs each message's sender");
  check_parameters(call, arrays, "correct_params", operation.correct.parameters.size());
}

}  // namespace

void check_drift(const Call& call, const ArrayViews& arrays, bool on_gpu) {
  if (!arrays.contains("drift") && !arrays.contains("drift_time")) return;
  if (arrays.contains("drift") != arrays.contains("drift_time"))
    refuse("`drift` and `drift_time` go together");
  if (call.declaration->tracks() && !arrays.contains("time"))
    refuse("`drift` needs the time of each message");
  if (call.declaration->on_groups() && call.sizes.d() > kMaxStateDim)
    refuse("`drift` stops at d = ", kMaxStateDim);
  if (!on_gpu) check_drift_values(call);
}

void check_drift_values(const Call& call) {
  const auto values_of = [&](std::string_view port) {
    const int at = kernels::position_of(call.ports(), port);
    return at < 0 ? std::span<const double>()
                  : std::span(reinterpret_cast<const double*>(call.values[at].data), call.values[at].rows);
  };
  for (const double share : values_of("drift")) {
    if (std::isnan(share) || share < 0 || share > 1)
      refuse("`drift` is a share from 0 to 1, and not ", share);
  }
  for (const double seconds : values_of("drift_time")) {
    if (!(seconds >= 0)) refuse("`drift_time` must be 0 or more, and not ", seconds);
  }
}

void check_frames_and_motion(Call& call, const ArrayViews& arrays) {
  const Declaration& declared = *call.declaration;
  const Operation& operation = call.operation();
  if (declared.converts) resolve_conversion(call, arrays);
  if (!declared.takes_motion) return;
  if (declared.tracks()) {
    resolve_state(call, arrays);
    if (const int dim = std::max(call.sizes.d(), call.sizes.k()); dim > kMaxStateDim)
      refuse("a track's state and messages have at most ", kMaxStateDim, " axes, and these need ", dim);
  } else {
    call.layout = call.step->layout(call.sizes.d());
    check_densities(call, arrays, call.layout->bases);
  }
  check_parameters(call, arrays, "motion_params", operation.motion.parameters.size());
}

}  // namespace fusegrad::engine
