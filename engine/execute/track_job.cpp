/// Turns a call of `track` into a scan.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "engine/execute/executor.hpp"
#include "engine/execute/rotations.hpp"
#include "engine/execute/settings.hpp"
#include "engine/plan/check.hpp"

namespace fusegrad::engine {
namespace {

using kernels::Track;

/// A pivot that is far smaller than its neighbours would make the gain of a start huge. Kinematics have none
/// such, in any units.
constexpr double kLeastPivotOfAnyMatrix = 0.1;

template <kernels::PortName Name>
constexpr int kTrackPort = kernels::kPort<Track, Name>;

kernels::TrackArrays track_arrays(const Operand* at) {
  return {.mean = at[kTrackPort<"mean">],
          .cov = at[kTrackPort<"cov">],
          .time = at[kTrackPort<"time">],
          .process_noise = at[kTrackPort<"process_noise">],
          .prior_mean = at[kTrackPort<"prior_mean">],
          .prior_cov = at[kTrackPort<"prior_cov">],
          .prior_time = at[kTrackPort<"prior_time">],
          .transition = at[kTrackPort<"transition">],
          .noise = at[kTrackPort<"noise">],
          .matrix = at[kTrackPort<"matrix">],
          .motion_params = at[kTrackPort<"motion_params">],
          .frame = at[kTrackPort<"frame">],
          .arm = at[kTrackPort<"arm">],
          .drift = at[kTrackPort<"drift">],
          .drift_time = at[kTrackPort<"drift_time">],
          .state_mean = at[kTrackPort<"new_mean">],
          .state_cov = at[kTrackPort<"new_cov">],
          .cost = at[kTrackPort<"cost">],
          .innovation = at[kTrackPort<"innovation">],
          .doubt = at[kTrackPort<"doubt">]};
}

/// A launch that rounds a result in float64 into the caller's array in float32.
struct Narrowing {
  kernels::ConvertRows<double, float> kernel;
  Index rows;
  std::size_t row_size;
};

/// Replaces each array in float32 by a copy in float64. Returns the launches that take the results back.
ScratchVector<Narrowing> widen(const Launcher& launcher, const Call& call, const Groups& groups,
                               MapJob& arrays) {
  auto* status = arrays.values[kTrackPort<"status">].as<Status>();
  ScratchVector<Narrowing> narrowings;
  const auto replace = [&](const kernels::Port& port, Operand& array, bool is_result) {
    if (array.data == nullptr) return;
    const bool of_groups = port.rows == kernels::Per::group;
    const Index count = of_groups ? groups.count : groups.member_count;
    const Index rows = array.stride > 0 ? count : 1;
    const std::size_t size = call.sizes[port.height] * call.sizes[port.width];
    auto* narrow = array.as<float>();
    auto* wide = launcher.workspace.scratch<double>(rows * size);
    array.data = wide;
    if (is_result) {
      narrowings.push_back({{wide, narrow, size, of_groups ? nullptr : status}, rows, size});
    } else {
      launcher.run<float>(kernels::ConvertRows<float, double>{narrow, wide, size, nullptr}, {rows}, size);
    }
  };
  for (std::size_t at = 0; at < call.ports().size(); ++at) {
    const kernels::Port& port = call.ports()[at];
    if (type_of(port.form, Precision::f32) == VarType::f32)
      replace(port, arrays.values[at], !call.is_input(at));
    replace(port, arrays.gradients[at], call.is_input(at));
  }
  return narrowings;
}

ScratchVector<kernels::MotionAxis> axes_by_level(int count, int bases) {
  ScratchVector<kernels::MotionAxis> axes(count);
  for (int axis = 0; axis < count; ++axis) axes[axis] = {axis % bases, axis / bases};
  return axes;
}

/// For a state that turns, or has arms. A rotation vector's axes do not wrap.
void describe_orientation(const Call& call, const MotionLayout& layout, kernels::ScanJob& job,
                          ScratchVector<std::uint8_t>& is_angle, Workspace& workspace) {
  kernels::FrameAxes state = frame_axes(StateSpace(layout.names));
  if (job.turns) {
    state.chart = kernels::Chart::vector;
    for (const int axis : state.angles.axis) is_angle[axis] = 0;
  }
  job.message_axes = frame_of(call, workspace);
  job.state_axes = workspace.constant(std::array{state});
  job.measures_positions = false;
}

kernels::Guess guess_for(const std::string& name, bool is_base, const Motion& motion) {
  using kernels::Guess;
  if (StateSpace::is_angle(name)) return Guess::angle;
  if (name == "speed") return Guess::speed;
  if (motion.measure.empty() || !is_base) return Guess::given;
  if (name == "x") return Guess::x;
  if (name == "y") return Guess::y;
  return name == "z" ? Guess::z : Guess::either_side;
}

void start_under_a_matrix(const Call& call, kernels::ScanJob& job, Workspace& workspace) {
  const double variance = call.operation().motion.initial_variance;
  if (std::isinf(variance) || job.values.prior_time.data != nullptr) {
    job.starts_with = workspace.constant(ScratchVector<std::uint8_t>(call.sizes.d()));
  } else {
    job.values.prior_cov =
        stand_in(call, call.ports()[kTrackPort<"prior_cov">], VarType::f64, variance, workspace);
  }
}

void describe_guesses(const Motion& motion, const MotionLayout& layout, int bases, kernels::ScanJob& job,
                      Workspace& workspace) {
  const bool searches = std::isinf(motion.initial_variance) && has_models(motion);
  ScratchVector<double> initial(job.sizes.k());
  ScratchVector<kernels::Guess> guesses;
  for (int axis = 0; const std::string& name : layout.names) {
    if (searches) guesses.push_back(guess_for(name, axis < bases, motion));
    if (motion.initial.contains(name)) initial[axis] = motion.initial.at(name);
    ++axis;
  }
  job.initial_mean = workspace.constant(initial);
  job.guesses = workspace.constant(guesses);
}

/// Returns `ScanJob::position_axes`. An axis that a model measures, such as a range, counts as a position.
std::uint32_t position_axes(const StateSpace& space, const MotionLayout& layout, int d) {
  std::uint32_t axes = 0;
  for (int axis = 0; axis < std::ssize(layout.place); ++axis) {
    const auto is_named = [&](std::string_view name) { return space.find(name) == axis; };
    if (layout.place[axis] < 0 || is_named("x") || is_named("y") || is_named("z")) axes |= 1U << axis;
  }
  return std::popcount(axes) < d ? axes : 0;
}

/// What the names and the motion say about the state. Returns which of its axes are angles.
ScratchVector<std::uint8_t> describe_state(const Call& call, kernels::ScanJob& job, Workspace& workspace) {
  const Motion& motion = call.operation().motion;
  const int d = call.sizes.d();
  const int k = call.sizes.k();
  job.motion.order = motion.model.empty() ? 0 : order_of(motion.model);
  const int bases = k / (job.motion.order + 1);
  job.motion.axes = workspace.constant(axes_by_level(motion.model.empty() ? 0 : k, bases));

  const bool has_prior = job.values.prior_cov.data != nullptr;
  const bool starts_from_prior = has_prior && job.values.prior_time.data == nullptr;
  const bool is_diffuse = std::isinf(motion.initial_variance);
  const bool is_oriented = job.turns || job.values.arm.data != nullptr;
  if (job.values.matrix.data != nullptr || motion.model.empty() || has_models(motion) || is_oriented)
    job.least_pivot = kLeastPivotOfAnyMatrix;
  if (job.values.matrix.data != nullptr) {
    if (!starts_from_prior) start_under_a_matrix(call, job, workspace);
    return {};
  }

  static const MotionLayout kNoMotion;
  const MotionLayout* layout = call.layout ? call.layout.get() : &kNoMotion;
  const std::vector<int>& angles = call.step->space.angles();
  ScratchVector<double> picks(d * k);
  ScratchVector<std::uint8_t> starts_with(d);
  ScratchVector<std::uint8_t> is_angle(k);
  const bool copies_a_message = !has_models(motion) && (is_oriented || !is_diffuse);
  for (int axis = 0; axis < d; ++axis) {
    const int place = motion.model.empty() ? axis : layout->place[axis];
    if (place < 0) continue;
    picks[axis * k + place] = 1;
    starts_with[axis] = static_cast<std::uint8_t>(place < bases && copies_a_message);
    if (std::ranges::count(angles, axis) > 0) is_angle[place] = 1;
  }
  for (int axis = 0; const std::string& name : layout->names)
    is_angle[axis++] |= static_cast<std::uint8_t>(StateSpace::is_angle(name));
  job.position_axes = position_axes(call.step->space, *layout, d);
  describe_guesses(motion, *layout, bases, job, workspace);
  job.values.matrix = {const_cast<double*>(workspace.constant(picks)), 0};
  if (!starts_from_prior) job.starts_with = workspace.constant(starts_with);
  job.measures_positions = !has_prior && job.motion.order == 1 && d == bases && !has_models(motion) &&
                           motion.state.empty() && motion.initial.empty();
  if (is_oriented) describe_orientation(call, *layout, job, is_angle, workspace);
  if (std::ranges::count(is_angle, 1) == 0) return {};
  return is_angle;
}

/// With no gate, an outlier is past the 0.999 quantile.
ScratchVector<kernels::Quantiles<double>> quantiles_by_axes(double gate, int dim) {
  static const auto kUsual = [] {
    std::vector<kernels::Quantiles<double>> all{{kernels::kInfinity<double>, kernels::kInfinity<double>}};
    for (int axes = 1; axes <= kMaxStateDim; ++axes)
      all.push_back({gate_limit(0.95, axes), gate_limit(0.999, axes)});
    return all;
  }();
  ScratchVector<kernels::Quantiles<double>> limits(kUsual.begin(), kUsual.begin() + dim + 1);
  for (int axes = 1; gate > 0 && axes <= dim; ++axes) limits[axes].outlier = gate_limit(gate, axes);
  return limits;
}

kernels::Outlier outliers_of(const Operation& operation) {
  if (operation.sensors.gate > 0) return kernels::Outlier::gated;
  return operation.motion.outliers == Outliers::soften ? kernels::Outlier::softened : kernels::Outlier::kept;
}

}  // namespace

ScanJob still_tracks(const Call& call, const kernels::Screen& screen, bool softens, Workspace& workspace) {
  const int d = call.sizes.d();
  kernels::Sizes sizes;
  sizes[kernels::Extent::d] = sizes[kernels::Extent::k] = d;
  sizes[kernels::Extent::densities] = 1;
  const kernels::Port identity = kernels::takes("matrix", kernels::Form::symmetric, kernels::kD);
  return {.sizes = sizes,
          .groups = {},
          .values = {.matrix = stand_in(call, identity, VarType::f64, 1, workspace)},
          .gradients = {},
          .status = nullptr,
          .motion = {.axes = workspace.constant(axes_by_level(d, d)),
                     .max_age = std::numeric_limits<double>::max()},
          .drift = {.slots = 1},
          .starts_with = workspace.constant(ScratchVector<std::uint8_t>(d)),
          .is_angle = screen.is_angle,
          .outliers = softens ? kernels::Outlier::softened : kernels::Outlier::kept,
          .quantiles = workspace.constant(quantiles_by_axes(0, d)),
          .zeros = workspace.constant(ScratchVector<double>(d)),
          .pulls_back = false};
}

void run_tracks(const Launcher& launcher, const Call& call, const MapJob& arrays, const Groups& groups) {
  Workspace& workspace = launcher.workspace;
  auto* status = arrays.values[kTrackPort<"status">].as<Status>();
  MapJob wide = arrays;
  ScratchVector<Narrowing> narrowings;
  if (call.precision == Precision::f32) narrowings = widen(launcher, call, groups, wide);

  const Motion& motion = call.operation().motion;
  kernels::ScanJob job{
      .sizes = call.sizes,
      .groups = groups,
      .values = track_arrays(wide.values),
      .gradients = track_arrays(wide.gradients),
      .status = status,
      .segment = arrays.values[kTrackPort<"segment">].as<Index>(),
      .sender = arrays.values[kTrackPort<"drift_group">].as<Index>(),
      .motion = {.max_age = std::min(motion.max_age, std::numeric_limits<double>::max())},
      .models = call.step->models.placed(workspace),
      .is_angle = arrays.screen.is_angle,
      .outliers = outliers_of(call.operation()),
      .quantiles = workspace.constant(quantiles_by_axes(call.operation().sensors.gate, call.sizes.d())),
      .zeros = workspace.constant(ScratchVector<double>(call.sizes.k())),
      .initial_variance = motion.initial_variance,
      .restart_after =
          motion.restart_after > 0 ? motion.restart_after : std::numeric_limits<double>::infinity(),
      .turns = has_rotation(call),
      .smooths = motion.smooth,
      .pulls_back = arrays.pulls_back};
  if (!call.gradients[kTrackPort<"new_mean">].given && !call.gradients[kTrackPort<"new_cov">].given)
    job.gradients.state_mean = job.gradients.state_cov = {};
  if (const Argument& drift = call.values[kTrackPort<"drift">]; drift.given) {
    const std::size_t senders =
        drift.index != nullptr && !call.values[kTrackPort<"drift_group">].given ? drift.rows : kMaxStateDim;
    job.drift.slots =
        job.sender != nullptr ? static_cast<int>(std::min<std::size_t>(senders, kMaxStateDim)) : 1;
  }
  const ScratchVector<std::uint8_t> is_state_angle = describe_state(call, job, workspace);
  call.scan != nullptr ? (*call.scan)(job) : launcher.scan(job);

  for (const auto& [kernel, rows, row_size] : narrowings) launcher.run<float>(kernel, {rows}, row_size);
  const kernels::TrackArrays values = track_arrays(arrays.values);
  const kernels::TrackArrays gradients = track_arrays(arrays.gradients);
  kernels::in_precision(call.precision, [&]<class Real>(Real) {
    launcher.run<Real>(
        kernels::FinishMessages<Real>{
            status,
            job.segment,
            values.state_mean,
            workspace.constant(is_state_angle),
            {values.state_cov, values.cost, values.innovation, values.doubt, gradients.mean, gradients.cov,
             gradients.time, gradients.matrix, gradients.frame, gradients.arm}},
        {groups.member_count}, 1);
  });
}

}  // namespace fusegrad::engine
