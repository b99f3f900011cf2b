/// Takes each track's messages through the formulas, and decides what each of them does. It shares two things
/// with the kernels: the fit of a nonlinear track's opening, and the rule that widens a covariance.
#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "engine/backends/backend.hpp"
#include "engine/backends/reference/rows.hpp"
#include "engine/backends/reference/track_formulas.hpp"
#include "engine/memory/process.hpp"
#include "kernels/ops/motion/opening_search.hpp"
#include "kernels/patterns/scan/running_fit.hpp"

namespace fusegrad::engine::reference {
namespace {

using kernels::Extent;
using kernels::Outlier;
using OpeningDim = kernels::UpTo<kernels::kMaxLaneDim>;

constexpr Number kLongestGap = 1e30L;
constexpr Number kNoLimit = INFINITY;

/// One group's messages, which are in the order of their times.
class TrackRun {
 public:
  TrackRun(const ScanJob& job, Index group)
      : job_(job),
        group_(group),
        d_(job.sizes.d()),
        k_(job.sizes.k()),
        densities_(input(job.values.process_noise, group, std::max(job.sizes[Extent::densities], 1))),
        parameters_(input(job.values.motion_params, group, job.sizes[Extent::model])),
        prior_{input(job.values.prior_mean, group, k_), input(job.values.prior_cov, group, k_, k_)},
        formulas_(job, densities_, parameters_),
        state_(formulas_.from_prior({input({}, 0, k_), input({}, 0, k_, k_)})),
        scratch_(job.models.slots + kernels::opening_scratch_size(k_)) {
    status_ = attempt([this] { check_own_inputs(); }, {});
    if (job.values.prior_time.data != nullptr) {
      time_ = last_used_ = read<double>(job.values.prior_time, group, 1, 1)(0, 0);
      state_ = formulas_.from_prior(prior_);
    }
    for (Index at = job.groups.offsets[group]; at < job.groups.offsets[group + 1]; ++at)
      steps_.push_back(read_step(job.groups.member_at(at)));
  }

  void run() {
    for (std::size_t at = 0; at < steps_.size(); ++at) {
      Step& step = steps_[at];
      job_.status[step.row] = take(at);
      step.state = state_;
      step.factor = fit_.factor;
      if (job_.segment != nullptr) job_.segment[step.row] = segment_;
    }
    if (job_.smooths) smooth();
    for (const Step& step : steps_) show(step);
    if (job_.pulls_back) pull_back();
  }

 private:
  struct Step {
    Index row;
    Number time;
    TrackMessage message{};
    Status status = Status::ok;       ///< The fault of the message's mean and covariance
    Status link_status = Status::ok;  ///< The fault of the message's F and Q
    std::optional<Traced> gap{};      ///< If it moves the state on
    bool starts = false;
    Traced guide{};  ///< If it starts with an opening
    Index guided = 0;
    TrackState state{};
    double factor = 1;
  };

  /// What a plain update by a message would find.
  struct Trial {
    Status status = Status::ok;
    Number nis = 0;
    bool resolves = false;
    bool is_lost = false;
  };

  /// Records one row of an input, or zeros if the job lacks that input.
  Traced input(const Operand& from, Index row, int height, int width = 1) {
    return recording_.add(from.data != nullptr ? read<double>(from, row, height, width)
                                               : Matrix::Zero(height, width));
  }

  static void write(const Operand& to, Index row, const Matrix& value) {
    if (to.data != nullptr) std::copy_n(value.data(), value.size(), to.as<double>() + row * to.stride);
  }

  /// Makes an estimate symmetric, and returns its measured axes.
  static Axes screen_in_place(const TracedGaussian& given, bool allow_unmeasured) {
    const Gaussian clean = screen({given.mean.value(), given.cov.value()}, allow_unmeasured);
    given.mean.node->value = clean.mean;
    given.cov.node->value = clean.cov.cwiseMin(kLimits<double>.largest);
    return measured_axes(clean.cov);
  }

  void check_own_inputs() const {
    if (!densities_.value().allFinite()) throw Fault{Status::not_finite};
    if (densities_.value().minCoeff() < 0) throw Fault{Status::negative_variance};
    screen_in_place(prior_, false);
  }

  [[nodiscard]] Operand drift_rows(double* data) const {
    return {job_.drift.coefficients != nullptr ? data : nullptr,
            static_cast<std::size_t>(kernels::DriftCoefficient::count)};
  }

  Step read_step(Index row) {
    const kernels::TrackArrays& in = job_.values;
    Step step{row, read<double>(in.time, row, 1, 1)(0, 0)};
    TrackMessage& message = step.message = {
        {},
        input(in.mean, row, d_),
        input(in.cov, row, d_, d_),
        input(in.matrix, row, d_, k_),
        input(in.transition, row, k_, k_),
        input(in.noise, row, k_, k_),
        input(in.frame, row, kernels::kFrameSize),
        input(in.arm, row, 3),
        input(drift_rows(job_.drift.coefficients), row, static_cast<int>(kernels::DriftCoefficient::count))};
    const auto check_estimate = [&] {
      message.measured = screen_in_place({message.mean, message.cov}, true);
      invert_block(message.cov.value(), message.measured, kLimits<double>);
    };
    const auto check_link = [&] {
      if (!message.transition.value().allFinite()) throw Fault{Status::not_finite};
      screen_in_place({input({}, 0, k_), message.noise}, false);
    };
    step.status = attempt(check_estimate, {});
    step.link_status = attempt(check_link, {});
    return step;
  }

  static Status first_of(Status one, Status other) { return one != Status::ok ? one : other; }

  [[nodiscard]] bool can_start(const Step& step) const {
    for (int i = 0; i < d_ && job_.starts_with != nullptr; ++i) {
      if (job_.starts_with[i] != 0 && std::ranges::count(step.message.measured, i) == 0) return false;
    }
    return !step.message.measured.empty();
  }

  /// Decides what a message does, does it, and returns its status.
  Status take(std::size_t at) {
    Step& step = steps_[at];
    const bool is_too_old = step.time - last_used_ > job_.motion.max_age;
    const bool ended = is_too_old || misses_ >= job_.restart_after;
    const bool is_timely = std::isfinite(step.time) && (ended || step.time - time_ < kLongestGap);
    Status timing = first_of(is_timely ? Status::ok : Status::not_finite, status_);
    if (!ended && step.time < time_) timing = first_of(timing, Status::expired);
    Status status = first_of(step.status, timing);
    const bool counts = (job_.values.transition.data != nullptr ? timing : status) == Status::ok;
    if (counts && !ended) status = first_of(status, move(step, state_, step.time - time_));
    state_.guided = std::max(state_.guided - 1, 0);
    if (ended && counts && (job_.starts_with == nullptr || (status == Status::ok && can_start(step))))
      start(at, job_.starts_with == nullptr);
    if (step.starts && is_too_old) std::tie(fit_, recent_gap_) = std::pair(decltype(fit_)(), INFINITY);
    if (ended && !step.starts) return first_of(status, Status::unobserved);
    if (!step.message.matrix.value().allFinite()) status = first_of(status, Status::not_finite);
    if (status == Status::ok) status = update(at);
    note_times(step, status);
    return status;
  }

  void note_times(const Step& step, Status status) {
    if (step.gap && step.time > time_) recent_gap_ = std::min(2 * recent_gap_, step.time - time_);
    if (step.gap) segment_ = std::max(segment_, 0);
    if (step.gap || step.starts) time_ = step.time;
    if (step.starts || (status == Status::ok && !step.message.measured.empty())) {
      last_used_ = step.time;
      misses_ = 0;
    }
  }

  Status move(Step& step, TrackState& state, Number seconds) {
    const Traced gap = recording_.add(number(seconds));
    const auto work = [=, this, &step] { return formulas_.predicted(state, step.message, gap).arrays(); };
    const auto advance = [&] {
      state = TrackState::of(recording_.checkpoint(work), state.guided);
      step.gap = gap;
    };
    return step.link_status != Status::ok ? step.link_status : attempt(advance, {});
  }

  [[nodiscard]] kernels::Opening<OpeningDim> opening_at(std::size_t at) {
    return {job_, group_, static_cast<Index>(at), scratch_.data()};
  }

  [[nodiscard]] kernels::Vector<double, OpeningDim> rounded(const Matrix& from) const {
    kernels::Vector<double, OpeningDim> to{OpeningDim(k_)};
    for (int i = 0; i < k_; ++i) to[i] = static_cast<double>(from(i));
    return to;
  }

  void start(std::size_t at, bool from_prior) {
    Step& step = steps_[at];
    step.starts = true;
    step.gap.reset();
    ++segment_;
    if (from_prior) {
      state_ = formulas_.from_prior(prior_);
      return;
    }
    step.guide = input({}, 0, k_);
    if (job_.guesses != nullptr) {
      const auto opening = opening_at(at);
      const kernels::OpeningSearch search(opening);
      for (int i = 0; i < k_; ++i) step.guide.node->value(i) = search.start()[i];
      step.guided = search.last() + 1;
    }
    state_ = formulas_.from_message(step.message, step.guide, step.guided);
    formulas_.leave_out_waiting_axes(step.message);
  }

  Trial try_update(const TrackState& state, const Step& step, const Operand& innovations = {}) {
    Trial trial;
    Matrix whitened = Matrix::Constant(d_, 1, NAN);
    const Axes& axes = step.message.measured;
    const auto work = [&] {
      const Recording::Trial forgets(recording_);
      const Conditioned update = formulas_.updated(state, step.message, kNoLimit).update;
      trial.nis = update.nis.value()(0, 0);
      trial.resolves = update.tested.size() < axes.size();
      for (Eigen::Index i = 0; i < update.whitened.size(); ++i) {
        const Eigen::Index axis = axes[update.tested[i]];
        whitened(axis) = update.whitened[i];
        trial.is_lost |=
            job_.motion.order >= 2 && update.variances[i] > 1e20L * step.message.cov.value()(axis, axis);
      }
      if (!(trial.nis <= kLimits<double>.largest)) throw Fault{Status::not_finite};
    };
    if (!axes.empty()) trial.status = attempt(work, {});
    write(innovations, step.row, whitened);
    return trial;
  }

  [[nodiscard]] Number limit_for(const Step& step) const {
    return job_.quantiles[step.message.measured.size()].outlier * fit_.tolerance;
  }

  bool strays(std::size_t at) {
    return state_.guided > 1 && opening_at(at).first_strays(rounded(state_.guide.value()), state_.guided - 1);
  }

  Status update(std::size_t at) {
    const Step& step = steps_[at];
    const std::size_t axes = step.message.measured.size();
    Trial trial = try_update(state_, step, job_.values.innovation);
    const bool softens = job_.outliers == Outlier::softened;
    const bool is_judged = job_.outliers != Outlier::kept && trial.status == Status::ok && !trial.resolves;
    if (softens)
      fit_.add(is_judged && axes > 0, static_cast<double>(trial.nis), static_cast<double>(axes),
               job_.quantiles[axes]);
    bool is_outlier = is_judged && trial.nis > limit_for(step);
    bool is_stray =
        job_.outliers != Outlier::kept && trial.status == Status::ok && trial.resolves && strays(at);
    if (step.gap && std::isfinite(job_.restart_after) && can_start(step) &&
        ((trial.is_lost && follows_a_long_gap(at)) ||
         (softens && is_outlier && begins_a_run_of_outliers(at)))) {
      start(at, false);
      trial = try_update(state_, step);
      is_outlier = is_stray = false;
    }
    if ((is_outlier || is_stray) && !softens && !step.starts) trial.status = Status::gated;
    if (trial.status != Status::ok) {
      ++misses_;
      return trial.status;
    }
    const Number limit = is_outlier && softens ? limit_for(step) : kNoLimit;
    write(job_.values.doubt, step.row, number(std::max<Number>(trial.nis / limit, 1)));
    write(job_.values.cost, step.row, number(0));
    if (!step.message.measured.empty() && !is_stray) accept(step, limit);
    return Status::ok;
  }

  void accept(const Step& step, Number limit) {
    const std::vector<Traced> results = recording_.checkpoint([this, &step, limit, before = state_] {
      const auto [state, update] = formulas_.updated(before, step.message, limit);
      std::vector<Traced> all = state.arrays();
      all.push_back(update.cost);
      return all;
    });
    state_ = TrackState::of(results, state_.guided);
    write(job_.values.cost, step.row, results.back().value());
    if (job_.pulls_back) results.back().gradient() += read<double>(job_.gradients.cost, step.row, 1, 1);
  }

  [[nodiscard]] bool measures_a_position(const Step& step) const {
    return std::ranges::any_of(step.message.measured,
                               [&](auto axis) { return (job_.position_axes >> axis & 1) != 0; });
  }

  bool begins_a_run_of_outliers(std::size_t first) {
    const Recording::Trial forgets(recording_);
    TrackState state = state_;
    Number time = steps_[first].time;
    double left = job_.restart_after - 1;
    Index passed_over = 0;
    for (std::size_t at = first + 1; left > 0; ++at) {
      if (at == steps_.size() ||
          !(steps_[at].time - time <= std::min<Number>(job_.motion.max_age, kLongestGap)))
        return false;
      Step step = steps_[at];
      if (step.status == Status::ok || job_.values.transition.data != nullptr)
        move(step, state, step.time - time);
      state.guided = std::max(state.guided - 1, 0);
      if (step.gap) time = step.time;
      if (!step.gap || step.status != Status::ok) continue;
      if (measures_a_position(steps_[first]) && !measures_a_position(step)) {
        if (++passed_over > kernels::kMostPassedOver) return false;
        continue;
      }
      if (step.message.measured.empty()) continue;
      if (const Trial trial = try_update(state, step); !(trial.nis > limit_for(step)) || trial.resolves)
        return false;
      --left;
    }
    return true;
  }

  [[nodiscard]] bool follows_a_long_gap(std::size_t own) const {
    if (1000 * recent_gap_ < steps_[own].time - last_used_) return true;
    for (std::size_t at = own + 1; at < std::min(own + 8, steps_.size()); ++at) {
      const Number gap = steps_[at].time - steps_[at - 1].time;
      if (gap > 0 && 1000 * gap < steps_[own].time - last_used_) return true;
    }
    return false;
  }

  void smooth() {
    kernels::LaterWidening<double> widening;
    for (std::size_t at = steps_.size(); at-- > 0;) {
      Step& step = steps_[at];
      step.factor = widening.before(step.factor);
      if (at + 1 < steps_.size() && !steps_[at + 1].starts) {
        const Step* next = &steps_[at + 1];
        const auto work = [this, own = step.state, next, gap = next->gap.value_or(Traced())] {
          return formulas_.smoothed(own, next->state, next->message, gap).arrays();
        };
        step.state = next->gap ? TrackState::of(recording_.checkpoint(work), 0) : next->state;
      }
    }
  }

  /// Writes a message's state, and takes in the loss's gradients at it.
  void show(const Step& step) {
    if (job_.status[step.row] != Status::ok) return;
    const TrackState& state = step.state;
    Axes known = first_axes(k_);
    std::erase_if(known, [&](Eigen::Index axis) { return !state.flat.value().row(axis).isZero(0); });
    Matrix cov = Matrix::Zero(k_, k_);
    cov.diagonal().setConstant(INFINITY);
    cov(known, known) = step.factor * state.cov.value()(known, known);
    write(job_.values.state_mean, step.row, state.mean.value().topRows(k_));
    write(job_.values.state_cov, step.row, cov);
    if (!job_.pulls_back || job_.gradients.state_mean.data == nullptr) return;
    state.mean.gradient().topRows(k_) += read<double>(job_.gradients.state_mean, step.row, k_, 1);
    state.cov.gradient()(known, known) +=
        step.factor * symmetric_part(read<double>(job_.gradients.state_cov, step.row, k_, k_))(known, known);
  }

  void pull_back() {
    const kernels::TrackArrays& out = job_.gradients;
    recording_.pull_back();
    Number grad_next_gap = 0;
    for (std::size_t at = steps_.size(); at-- > 0;) {
      const Step& step = steps_[at];
      const TrackMessage& message = step.message;
      const Number grad_gap = step.gap ? step.gap->gradient()(0, 0) : 0;
      write(out.time, step.row,
            number(step.gap || step.starts ? grad_gap - std::exchange(grad_next_gap, grad_gap) : 0));
      write(out.mean, step.row, message.mean.gradient());
      write(out.cov, step.row, symmetric_part(message.cov.gradient()));
      write(out.matrix, step.row, message.matrix.gradient());
      write(out.transition, step.row, message.transition.gradient());
      write(out.noise, step.row, symmetric_part(message.noise.gradient()));
      write(out.frame, step.row, message.frame.gradient());
      write(out.arm, step.row, message.arm.gradient());
      write(drift_rows(job_.drift.gradients), step.row, message.drift.gradient());
      if (step.guided > 0) pull_back_opening(at);
    }
    write(out.process_noise, group_, densities_.gradient());
    write(out.motion_params, group_, parameters_.gradient());
    write(out.prior_time, group_, number(-grad_next_gap));
    write(out.prior_mean, group_, prior_.mean.gradient());
    write(out.prior_cov, group_, symmetric_part(prior_.cov.gradient()));
  }

  void pull_back_opening(std::size_t at) {
    const Step& step = steps_[at];
    std::vector<double> sums(parameters_.value().size());
    opening_at(at).pull_back(rounded(step.guide.value()), step.guided - 1, rounded(step.guide.gradient()),
                             scratch_.data() + job_.models.slots, sums.data(), 1);
    parameters_.gradient() += read<double>({sums.data()}, 0, static_cast<int>(sums.size()), 1);
  }

  const ScanJob& job_;
  Index group_;
  int d_;
  int k_;
  Recording recording_;
  Traced densities_;
  Traced parameters_;
  TracedGaussian prior_;
  Status status_ = Status::ok;  // The fault of the densities, the parameters and the prior
  TrackFormulas formulas_;
  std::vector<Step> steps_;

  TrackState state_;
  Number time_ = 0;  // The state's time
  Number last_used_ = -INFINITY;
  Number recent_gap_ = INFINITY;
  int misses_ = 0;
  Index segment_ = -1;
  kernels::RunningFit<double> fit_;
  std::vector<double> scratch_;  // For an opening
};

}  // namespace

void track(const ScanJob& job) {
  for (Index group = 0; group < job.groups.count; ++group) {
    check_for_interrupt();
    TrackRun(job, group).run();
  }
}

}  // namespace fusegrad::engine::reference
