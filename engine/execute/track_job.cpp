#include "engine/execute/track_job.hpp"

#include <algorithm>
#include <limits>
#include <type_traits>
#include <vector>

#include "engine/execute/operands.hpp"
#include "engine/execute/settings.hpp"
#include "engine/plan/check.hpp"

namespace fusegrad::engine {
namespace {

using kernels::Track;

template <kernels::PortName Name>
constexpr int kTrackPort = kernels::kPort<Track, Name>;

kernels::TrackArrays track_arrays(const Operand* at) {
  return {.mean = at[kTrackPort<"mean">],
          .cov = at[kTrackPort<"cov">],
          .time = at[kTrackPort<"time">],
          .process_noise = at[kTrackPort<"process_noise">],
          .prior_mean = at[kTrackPort<"prior_mean">],
          .prior_cov = at[kTrackPort<"prior_cov">],
          .transition = at[kTrackPort<"transition">],
          .noise = at[kTrackPort<"noise">],
          .matrix = at[kTrackPort<"matrix">],
          .motion_params = at[kTrackPort<"motion_params">],
          .frame = at[kTrackPort<"frame">],
          .state_mean = at[kTrackPort<"new_mean">],
          .state_cov = at[kTrackPort<"new_cov">],
          .cost = at[kTrackPort<"cost">]};
}

/// Calls `visit(narrow, wide, rows, row_size, is_result)` for each array that a call in float32 has in
/// float32.
void each_narrow_array(const Call& call, const Groups& groups, const MapJob& narrow, MapJob& wide,
                       const auto& visit) {
  for (std::size_t at = 0; at < call.ports().size(); ++at) {
    const kernels::Port& port = call.ports()[at];
    const auto offer = [&](const Operand& from, Operand& to, bool is_result) {
      const Index rows = port.rows == kernels::Per::group ? groups.count : groups.member_count;
      if (from.data != nullptr)
        visit(from, to, from.stride > 0 ? rows : 1, call.sizes[port.height] * call.sizes[port.width],
              is_result);
    };
    if (type_of(port.form, Precision::f32) == VarType::f32)
      offer(narrow.values[at], wide.values[at], !call.is_input(at));
    offer(narrow.gradients[at], wide.gradients[at], call.is_input(at));
  }
}

std::vector<kernels::MotionAxis> axes_by_level(int count, int bases) {
  std::vector<kernels::MotionAxis> axes(count);
  for (int axis = 0; axis < count; ++axis) axes[axis] = {axis % bases, axis / bases};
  return axes;
}

/// What the names and the motion say about the state. Returns which of its axes are angles.
std::vector<std::uint8_t> describe_state(const Call& call, kernels::ScanJob& job, Workspace& workspace) {
  const Motion& motion = call.operation().motion;
  const int d = call.sizes.d();
  const int k = call.sizes.k();
  job.motion.order = motion.model.empty() ? 0 : order_of(motion.model);
  const int bases = k / (job.motion.order + 1);
  job.motion.axes = workspace.constant(axes_by_level(motion.model.empty() ? 0 : k, bases));

  const bool has_prior = job.values.prior_cov.data != nullptr;
  if (job.values.matrix.data != nullptr) {
    const kernels::Port& prior = call.ports()[kTrackPort<"prior_cov">];
    if (!has_prior)
      job.values.prior_cov = stand_in(call, prior, VarType::f64, motion.initial_variance, workspace);
    return {};
  }

  const auto layout = motion.model.empty() ? std::make_shared<const MotionLayout>() : call.step->layout(d);
  const std::vector<int>& angles = call.step->space.angles();
  std::vector<double> picks(d * k);
  std::vector<std::uint8_t> starts_with(d);
  std::vector<std::uint8_t> is_angle(k);
  for (int axis = 0; axis < d; ++axis) {
    const int place = motion.model.empty() ? axis : layout->place[axis];
    if (place < 0) continue;
    picks[axis * k + place] = 1;
    starts_with[axis] = place < bases && !has_models(motion) ? 1 : 0;
    if (std::ranges::count(angles, axis) > 0) is_angle[place] = 1;
  }
  std::vector<double> initial(k);
  for (std::size_t axis = 0; const std::string& name : layout->names) {
    if (motion.initial.contains(name)) initial[axis] = motion.initial.at(name);
    if (StateSpace::is_angle(name)) is_angle[axis] = 1;
    ++axis;
  }
  job.initial_mean = workspace.constant(initial);
  job.values.matrix = {const_cast<double*>(workspace.constant(picks)), 0};
  if (!has_prior) job.starts_with = workspace.constant(starts_with);
  job.measures_positions = !has_prior && job.motion.order == 1 && d == bases && !has_models(motion) &&
                           motion.state.empty() && motion.initial.empty();
  if (std::ranges::count(is_angle, 1) == 0) return {};
  return is_angle;
}

std::vector<double> gates_by_axes(double probability, int dim) {
  if (probability == 0) return {};
  std::vector<double> limits{std::numeric_limits<double>::infinity()};
  for (int axes = 1; axes <= dim; ++axes) limits.push_back(gate_limit(probability, axes));
  return limits;
}

}  // namespace

template <class Real>
void run_tracks(const Launcher& launcher, const Call& call, const MapJob& arrays, const Groups& groups) {
  Workspace& workspace = launcher.workspace;
  auto* status = arrays.values[kTrackPort<"status">].template as<Status>();
  MapJob wide = arrays;
  if constexpr (std::is_same_v<Real, float>) {
    each_narrow_array(call, groups, arrays, wide,
                      [&](const Operand& from, Operand& to, Index rows, std::size_t size, bool is_result) {
                        to.data = workspace.scratch<double>(rows * size);
                        const kernels::ConvertRows<float, double> widen{from.as<float>(), to.as<double>(),
                                                                        size, nullptr};
                        if (!is_result) launcher.run<float>(widen, {rows}, size);
                      });
  }

  const Motion& motion = call.operation().motion;
  kernels::ScanJob job{
      .sizes = call.sizes,
      .groups = groups,
      .values = track_arrays(wide.values),
      .gradients = track_arrays(wide.gradients),
      .status = status,
      .segment = arrays.values[kTrackPort<"segment">].template as<Index>(),
      .motion = {.max_age = std::min(motion.max_age, std::numeric_limits<double>::max())},
      .models = call.step->models.placed(workspace),
      .is_angle = arrays.screen.is_angle,
      .gates = workspace.constant(gates_by_axes(call.operation().sensors.gate, call.sizes.d())),
      .zeros = workspace.constant(std::vector<double>(call.sizes.k())),
      .initial_mean = nullptr,
      .initial_variance = motion.initial_variance,
      .restart_after =
          motion.restart_after > 0 ? motion.restart_after : std::numeric_limits<double>::infinity(),
      .smooths = motion.smooth,
      .pulls_back = arrays.pulls_back};
  if (!call.gradients[kTrackPort<"new_mean">].given && !call.gradients[kTrackPort<"new_cov">].given)
    job.gradients.state_mean = job.gradients.state_cov = {};
  const std::vector<std::uint8_t> is_state_angle = describe_state(call, job, workspace);
  launcher.scan(job);

  if constexpr (std::is_same_v<Real, float>) {
    each_narrow_array(
        call, groups, arrays, wide,
        [&](const Operand& to, const Operand& from, Index rows, std::size_t size, bool is_result) {
          const bool of_messages = &to != &arrays.gradients[kTrackPort<"motion_params">] &&
                                   &to != &arrays.gradients[kTrackPort<"process_noise">] &&
                                   &to != &arrays.gradients[kTrackPort<"prior_mean">] &&
                                   &to != &arrays.gradients[kTrackPort<"prior_cov">];
          const kernels::ConvertRows<double, float> narrow{from.as<double>(), to.as<float>(), size,
                                                           of_messages ? status : nullptr};
          if (is_result) launcher.run<float>(narrow, {rows}, size);
        });
  }
  const kernels::TrackArrays values = track_arrays(arrays.values);
  const kernels::TrackArrays gradients = track_arrays(arrays.gradients);
  launcher.run<Real>(
      kernels::FinishMessages<Real>{status,
                                    job.segment,
                                    values.state_mean,
                                    workspace.constant(is_state_angle),
                                    {values.state_cov, values.cost, gradients.mean, gradients.cov,
                                     gradients.time, gradients.matrix, gradients.frame}},
      {groups.member_count}, 1);
}

template void run_tracks<double>(const Launcher&, const Call&, const MapJob&, const Groups&);
template void run_tracks<float>(const Launcher&, const Call&, const MapJob&, const Groups&);

}  // namespace fusegrad::engine
