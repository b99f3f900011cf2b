#include "fusegrad/resumable_filter.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/execute/executor.hpp"
#include "engine/plan/check.hpp"
#include "engine/plan/pose_lookup.hpp"
#include "engine/plan/preprocessing.hpp"

namespace fusegrad {
namespace {

using engine::Operand;
using engine::ScanJob;
using kernels::Carried;
using Scan = std::function<void(const ScanJob&)>;

/// So many senders that have no slot are remembered too.
constexpr int kMostWithoutSlots = 64;
constexpr std::size_t kArmSize = 3;

/// Never shrinks, so that a call of a size that has been seen allocates nothing.
template <class T>
T* room_for(std::vector<T>& values, std::size_t count) {
  if (values.size() < count) values.resize(std::max(count, 2 * values.size()));
  return values.data();
}

const double* row_at(const Operand& array, std::size_t row) {
  return array.as<double>() + (array.index != nullptr ? array.index[row] : row) * array.stride;
}

}  // namespace

struct ResumableFilter::State {
  /// Runs a plan with its conversion, and with `scan` in place of the filter.
  void run_around(const Plan& track, const ArrayViews& given, const Scan& scan,
                  engine::Workspace& memory) const {
    std::optional<engine::PoseLookup> lookup;
    const auto& poses = track.operation().poses;
    const ArrayViews& arrays = poses ? lookup.emplace(*poses, given, true).arrays() : given;
    const auto run_step = [&](const engine::Step& step, const ArrayViews& bound) {
      engine::Call call = engine::check_call(step, bound, {1}, false);
      call.scan = &scan;
      engine::execute_on({backend, memory}, call);
    };
    engine::BoundSteps(track.steps_->converting, arrays).run({backend}, {1}, run_step);
    if (lookup) lookup->finish();
  }

  /// Takes the settings from a scan of the example, with copies of what would not outlast it.
  void describe(const ScanJob& found, int drifting_senders) {
    ScanJob& job = own.job = found;
    const std::size_t d = job.sizes.d();
    const std::size_t k = job.sizes.k();
    const auto kept = [&](const Operand& from, std::size_t size) -> Operand {
      if (from.data == nullptr) return {};
      return {
          const_cast<double*>(workspace.constant(std::vector(from.as<double>(), from.as<double>() + size)))};
    };
    const kernels::TrackArrays& in = found.values;
    job.values = {.process_noise = kept(in.process_noise, job.sizes[kernels::Extent::densities]),
                  .prior_mean = kept(in.prior_mean, k),
                  .prior_cov = kept(in.prior_cov, k * k),
                  .prior_time = kept(in.prior_time, 1),
                  .noise = kept(in.noise, k * k),
                  .matrix = kept(in.matrix, d * k),
                  .motion_params = kept(in.motion_params, job.sizes[kernels::Extent::model])};
    job.gradients = {};
    job.segment = nullptr;
    job.sender = nullptr;
    job.smooths = false;
    outliers = job.outliers;
    frame_size = job.models.measure != nullptr ? kernels::kFrameSize : 0;
    arm_size = in.arm.data != nullptr ? kArmSize : 0;
    job.drift = {.slots = std::min(drifting_senders, static_cast<int>((kMaxStateDim - k) / d))};
    own.heard = std::min(drifting_senders, job.drift.slots + kMostWithoutSlots);
    if (own.heard > 0) job.drift.coefficients = room_for(coefficients, 1);
    parts = Carried::parts(job, own.heard);
    own.size = std::reduce(parts.begin(), parts.end());
  }

  /// Points the job at the messages of a run.
  void place_messages(const Sizes& sizes) {
    const auto field = [&](std::size_t at) { return Operand{messages.data() + at, sizes.message}; };
    kernels::TrackArrays& in = own.job.values;
    in.time = field(kTime);
    in.mean = field(kMean);
    in.cov = field(kMean + sizes.d);
    if (frame_size > 0) in.frame = field(sizes.message - arm_size - frame_size);
    if (arm_size > 0) in.arm = field(sizes.message - arm_size);
    if (own.heard == 0) return;
    in.drift = field(kDrift);
    in.drift_time = field(kDriftTime);
    own.sender = field(kSender);
    const std::size_t size = count * static_cast<std::size_t>(kernels::DriftCoefficient::count);
    own.job.drift.coefficients = room_for(coefficients, 2 * size + count);
    own.job.drift.gradients = own.job.drift.coefficients + size;
    own.age = own.job.drift.gradients + size;
  }

  void place_results(const Sizes& sizes, Mode mode) {
    const auto [d, k, message, state] = sizes;
    double* next = room_for(numbers, count * (3 + k * (k + 1) + d * (d + 2) + state));
    const auto rows = [&](std::size_t width, bool is_wanted) {
      return is_wanted ? Operand{std::exchange(next, next + count * width), width} : Operand{};
    };
    ScanJob& job = own.job;
    job.pulls_back = mode == Mode::update;
    job.outliers = mode == Mode::trial ? kernels::Outlier::kept : outliers;
    job.status = room_for(statuses, count);
    job.values.cost = rows(1, mode != Mode::predict);
    job.values.innovation = rows(d, mode == Mode::trial);
    job.values.state_mean = rows(k, mode != Mode::trial);
    job.values.state_cov = rows(k * k, mode != Mode::trial);
    job.gradients.mean = rows(d, job.pulls_back);
    job.gradients.cov = rows(d * d, job.pulls_back);
    job.gradients.time = rows(1, job.pulls_back);
    own.after = rows(state, job.pulls_back).as<double>();
    own.fault = rows(1, job.pulls_back).as<double>();
    filtered = results_of(job);
  }

  static Filtered results_of(const ScanJob& job) {
    return {job.status,
            job.values.cost.as<double>(),
            job.values.state_mean.as<double>(),
            job.values.state_cov.as<double>(),
            job.gradients.mean.as<double>(),
            job.gradients.cov.as<double>(),
            job.gradients.time.as<double>()};
  }

  /// Returns the stretches, longest first.
  engine::Items by_length() {
    const auto stretches = static_cast<Index>(offsets.size() - 1);
    if (stretches == 1 || std::cmp_equal(stretches, count)) return {stretches};
    order.resize(stretches);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](Index one) { return std::pair(offsets[one] - offsets[one + 1], one); });
    return {stretches, order.data()};
  }

  Runtime runtime;  ///< Keeps the back end alive
  const engine::Backend& backend;
  Plan plan;
  engine::Workspace workspace{};  ///< For the job's constants
  kernels::Resumption own{};
  kernels::Outlier outliers{};
  std::size_t frame_size = 0;
  std::size_t arm_size = 0;
  std::array<int, 6> parts{};
  std::vector<double> fresh{};

  // The working memory of one run
  std::size_t count = 0;
  std::vector<Index> offsets{};
  std::vector<Index> order{};
  std::vector<double> before{};
  std::vector<double> messages{};
  std::vector<double> coefficients{};
  std::vector<double> numbers{};
  std::vector<Status> statuses{};
  Filtered filtered{};
};

ResumableFilter::ResumableFilter(const Runtime& runtime, const Plan& plan, const ArrayViews& example,
                                 int drifting_senders)
    : state_(std::make_shared<State>(State{runtime, runtime.router().home({}).backend, plan})) {
  State& state = *state_;
  if (plan.operation().name != "track" || plan.operation().motion.model.empty())
    engine::refuse("a live track needs a `motion`");
  const auto describe = [&](const ScanJob& job) {
    state.describe(job, drifting_senders);
    std::fill_n(job.status, job.groups.member_count, Status::not_finite);
  };
  state.run_around(plan, example, describe, state.workspace);

  const ScanJob& job = state.own.job;
  const std::size_t d = job.sizes.d();
  const std::size_t k = job.sizes.k();
  sizes_ = {d, k, kMean + d * (d + 1) + state.frame_size + state.arm_size,
            static_cast<std::size_t>(state.own.size)};
  const std::vector<int>& angles = plan.space().angles();
  places_.assign(d, -1);
  if (!example.contains("matrix") && state.arm_size == 0)
    places_ = plan.steps_->converting.back().layout(job.sizes.d())->place;
  for (const int axis : angles) places_[axis] = -1;
  for (int at = 0; job.turns && at < 3; ++at) places_[job.message_axes->angles.axis[at]] = -1;

  std::vector<double> nothing(sizes_.message);
  write_blank(NAN, nothing.data());
  state.offsets = {0};
  add_message(nothing.data());
  run(Mode::update);
  state.fresh.assign(state_after(0), state_after(0) + sizes_.state);
}

ResumableFilter::ResumableFilter(ResumableFilter&&) noexcept = default;
ResumableFilter& ResumableFilter::operator=(ResumableFilter&&) noexcept = default;
ResumableFilter::~ResumableFilter() = default;

bool ResumableFilter::is_plain() const {
  const ScanJob& job = state_->own.job;
  return job.is_angle == nullptr && job.state_axes == nullptr && job.models.motion == nullptr &&
         job.models.measure == nullptr && state_->plan.operation().motion.state.empty();
}

const double* ResumableFilter::fresh() const { return state_->fresh.data(); }
double ResumableFilter::pending(const double* state) { return state[Carried::kPending]; }

ResumableFilter::Age ResumableFilter::age_of(const double* state) const {
  const ScanJob& job = state_->own.job;
  return {state[Carried::kLastUsed],
          state[Carried::kMisses] < job.restart_after ? job.motion.max_age : -INFINITY};
}

void ResumableFilter::adopt(const ResumableFilter& narrower, const double* state, double* into) const {
  for (std::size_t part = 0; part < state_->parts.size(); ++part) {
    const int size = narrower.state_->parts[part];
    into = std::fill_n(std::copy_n(state, size, into), state_->parts[part] - size, 0);
    state += size;
  }
}

std::size_t ResumableFilter::measured_axes(const double* row) const {
  constexpr double kUnmeasured = 1e300;
  std::size_t axes = 0;
  for (std::size_t axis = 0; axis < sizes_.d; ++axis)
    axes += row[kMean + sizes_.d + axis * (sizes_.d + 1)] < kUnmeasured ? 1 : 0;
  return axes;
}

void ResumableFilter::write_blank(double time, double* row) const {
  std::fill_n(row, sizes_.message, 0);
  row[kTime] = time;
  for (std::size_t axis = 0; axis < sizes_.d; ++axis)
    row[kMean + sizes_.d + axis * (sizes_.d + 1)] = INFINITY;
}

void ResumableFilter::around(const Plan& plan, const ArrayViews& arrays, const Filtering& filtering) const {
  const std::shared_ptr<const State> state = state_;  // `filtering` may replace this filter by a wider one.
  const std::size_t d = sizes_.d;
  const auto scan = [&](const ScanJob& job) {
    const std::size_t count = job.groups.member_count;
    std::vector<double> rows(count * sizes_.message);
    const kernels::TrackArrays& in = job.values;
    for (std::size_t row = 0; row < count; ++row) {
      double* next = &rows[row * sizes_.message];
      const auto add = [&](const Operand& from, std::size_t size) {
        if (from.data != nullptr) std::copy_n(row_at(from, row), size, next);
        next += size;
      };
      add(in.time, 1);
      *next++ = job.sender != nullptr ? job.sender[row] : 0;
      add(in.drift, 1);
      add(in.drift_time, 1);
      add(in.mean, d);
      add(in.cov, d * d);
      add(in.frame, state_->frame_size);
      add(in.arm, state_->arm_size);
    }
    for (const Operand& unused : {job.gradients.frame, job.gradients.arm})
      std::fill_n(unused.as<double>(), unused.data != nullptr ? count * unused.stride : 0, 0);
    filtering(rows, State::results_of(job));
  };
  engine::Workspace memory;
  state->run_around(plan, arrays, scan, memory);
}

void ResumableFilter::show(std::size_t count, double* mean, double* cov, Status* status,
                           const Filtering& filtering) const {
  const auto [d, k, message, size] = sizes_;
  if (count == 0) return;
  if (is_plain()) return filtering({}, {.status = status, .mean = mean, .cov = cov});
  const std::vector<double> zeros(count * std::max(d * d, kArmSize));
  const std::vector<Index> group(count);
  const ScanJob& job = state_->own.job;
  const auto own = [&](const Operand& array, std::size_t width) {
    return ArrayView(std::span<const double>(array.as<double>(), width));
  };
  ArrayViews arrays{{"mean", {std::span(zeros).first(count * d), {count, d}}},
                    {"cov", std::span(zeros).first(count * d * d)},
                    {"time", std::span(zeros).first(count)},
                    {"group", group},
                    {"process_noise", own(job.values.process_noise, job.sizes[kernels::Extent::densities])},
                    {"new_mean", {std::span(mean, count * k), {count, k}}},
                    {"new_cov", std::span(cov, count * k * k)},
                    {"status", std::span(status, count)}};
  if (job.values.motion_params.data != nullptr)
    arrays["motion_params"] = own(job.values.motion_params, job.sizes[kernels::Extent::model]);
  if (state_->arm_size > 0) arrays["arm"] = {std::span(zeros).first(count * kArmSize), {count, kArmSize}};
  if (std::cmp_not_equal(state_->plan.steps_->converting.back().layout(job.sizes.d())->state_dim(), k))
    arrays["matrix"] = {std::span<const double>(job.values.matrix.as<double>(), d * k), {d, k}};
  const Scan scan = [&](const ScanJob& found) { filtering({}, State::results_of(found)); };
  engine::Call call = engine::check_call(state_->plan.steps_->converting.back(), arrays, {1}, false);
  call.scan = &scan;
  engine::Workspace memory;
  engine::execute_on({state_->backend, memory}, call);
}

void ResumableFilter::clear() {
  state_->count = 0;
  state_->offsets.clear();
}

void ResumableFilter::begin_stretch(const double* state) {
  const std::size_t start = state_->offsets.size() * sizes_.state;
  std::copy_n(state, sizes_.state, room_for(state_->before, start + sizes_.state) + start);
  state_->offsets.push_back(static_cast<Index>(state_->count));
}

void ResumableFilter::add_message(const double* row) {
  const std::size_t start = state_->count++ * sizes_.message;
  std::copy_n(row, sizes_.message, room_for(state_->messages, start + sizes_.message) + start);
}

const Filtered& ResumableFilter::run(Mode mode) {
  State& state = *state_;
  if (state.count == 0) return state.filtered;
  state.offsets.push_back(engine::checked_count(state.count));
  state.place_messages(sizes_);
  state.place_results(sizes_, mode);
  const engine::Items stretches = state.by_length();
  ScanJob& job = state.own.job;
  job.groups = {stretches.count, state.offsets.back(), nullptr, nullptr, state.offsets.data()};
  state.own.before = state.before.empty() ? nullptr : state.before.data();

  const int n = job.whole_dim();
  const int scratch = has_fixed_model(job) ? 0 : model_scratch_size(job) + state.own.own_scratch_size();
  engine::Launcher{state.backend, state.workspace}.run<double>(
      kernels::Resume<kernels::AnyLinearModel>{&state.own}, stretches, state.count / stretches.count * n * n,
      std::max(job.sizes.d(), n), {.number = scratch});
  return state.filtered;
}

const double* ResumableFilter::state_after(std::size_t message) const {
  return state_->own.after + message * sizes_.state;
}

bool ResumableFilter::has_own_fault(std::size_t message) const { return state_->own.fault[message] != 0; }

double ResumableFilter::nis(std::size_t message) const {
  double sum = 0;
  for (const double axis : std::span(row_at(state_->own.job.values.innovation, message), sizes_.d))
    sum += std::isnan(axis) ? 0 : axis * axis;
  return sum;
}

}  // namespace fusegrad
