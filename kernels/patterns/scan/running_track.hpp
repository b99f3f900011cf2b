#pragma once

#include "kernels/linalg/cholesky.hpp"
#include "kernels/patterns/scan/running_fit.hpp"
#include "kernels/patterns/scan/tracks.hpp"

namespace fusegrad::kernels {

/// Decides what each message does: whether it starts its track, updates it, counts for less or is set aside.
/// A model in ops/motion/ has the formulas.
template <class Formulas, class Lane, class Dim>
class RunningTrack {
 public:
  using State = typename Formulas::State;

  FUSEGRAD_KERNEL RunningTrack(const ScanJob& job, const Tracks<Lane>& tracks, const Formulas& model)
      : job_(job), tracks_(tracks), model_(model), state_(model.zero()) {
    if constexpr (Formulas::kIsGeneral) {
      if (has_prior_time()) begin_at_the_prior();
    }
  }

  [[nodiscard]] FUSEGRAD_KERNEL const State& state() const { return state_; }
  [[nodiscard]] FUSEGRAD_KERNEL Lane segment() const { return segment_; }

  /// All that the later messages depend on.
  FUSEGRAD_KERNEL void each_field(auto cursor) {
    cursor(time_, last_used_, misses_, segment_, recent_gap_);
    fit_.each_field(cursor);
    state_.each_field(cursor);
  }

  /// Takes in the step's message, completes the step, and returns the message's status. With `writes` it also
  /// stores what it finds of the message's innovation.
  FUSEGRAD_KERNEL Lane take(Step<Lane>& step, const Prefetch<Lane>& to_prefetch, StepTape<Lane, true> tape,
                            bool writes) {
    auto seen = load_messages<Lane, Dim>(job_, step.rows, &to_prefetch);
    const Lane time = time_at(step.rows);
    const Lane axes = count_axes<Lane>(measured_axes(diagonal(seen.cov)));
    Lane status = admit(step, seen, time);
    model_.predict(state_, step, status, tape);
    step.updates = is_ok(status);
    update(step, seen, axes, status, tape, writes);

    step.used = is_ok(status);
    step.shown = {model_.open_axes(state_), fit_.factor};
    const Mask<Lane> informs = step.starts || (step.used && axes > Lane{});
    time_ = select(step.moves || step.starts, time, time_);
    last_used_ = select(informs, time, last_used_);
    misses_ = select(informs, Lane{}, misses_);
    segment_ += select(step.starts, constant<Lane>(1), Lane{});
    if constexpr (Formulas::kIsGeneral) {
      segment_ = select(step.moves, max(segment_, Lane{}), segment_);
      recent_gap_ = select(step.gap > Lane{}, min(2 * recent_gap_, step.gap), recent_gap_);
    }
    return status;
  }

 private:
  static constexpr double kLongestGap = 1e30;  ///< So that Q stays finite

  struct Verdict {
    Mask<Lane> is_outlier{};
    Mask<Lane> strays{};   ///< An outlier that only the later messages show. It counts for nothing.
    Mask<Lane> is_lost{};  ///< To rounding
    Lane limit{};          ///< The NIS from which a message is an outlier
  };

  [[nodiscard]] FUSEGRAD_KERNEL bool has_prior_time() const {
    return Formulas::kIsGeneral && job_.values.prior_time.data != nullptr;
  }

  FUSEGRAD_KERNEL void begin_at_the_prior() {
    const Operand& from = job_.values.prior_time;
    time_ = last_used_ = gather<Lane>(from.as<double>(), tracks_.numbers(), from.stride);
    state_ = model_.prior();
  }

  [[nodiscard]] FUSEGRAD_KERNEL Lane time_at(const Rows<Lane>& rows) const {
    return gather<Lane>(job_.values.time.as<double>(), rows, job_.values.time.stride);
  }

  [[nodiscard]] FUSEGRAD_KERNEL Quantiles<Lane> quantiles_for(Lane axes) const {
    const Quantiles<double>* all = job_.quantiles;
    const int d = job_.sizes.d();
    if (!any(axes < constant<Lane>(d))) [[likely]]
      return {constant<Lane>(all[d].far), constant<Lane>(all[d].outlier)};
    return {map_lanes(axes, [all](double count) { return all[static_cast<int>(count)].far; }),
            map_lanes(axes, [all](double count) { return all[static_cast<int>(count)].outlier; })};
  }

  [[nodiscard]] FUSEGRAD_KERNEL Mask<Lane> can_start(const Estimate<Lane, Dim>& seen) const {
    const auto measured = measured_axes(diagonal(seen.cov));
    if (job_.starts_with == nullptr) return on_some_axis(measured);
    return on_some_axis(measured) && on_flagged_axes<Lane>(measured, job_.starts_with);
  }

  /// Returns the message's status so far, and decides whether it starts the track or moves it on. With the
  /// caller's own transitions, one that is set aside still does.
  FUSEGRAD_KERNEL Lane admit(Step<Lane>& step, const Estimate<Lane, Dim>& seen, Lane time) {
    const Mask<Lane> is_too_old = time - last_used_ > constant<Lane>(job_.motion.max_age);
    const Mask<Lane> ended = is_too_old || misses_ >= constant<Lane>(job_.restart_after);
    const Lane gap = select(ended, Lane{}, time - time_);
    const Mask<Lane> is_timely =
        tracks_.active(step.at) && nan_unless_finite(time) + gap < constant<Lane>(kLongestGap);
    Lane timing = first_fault(fault_unless<Lane>(is_timely, Status::not_finite), model_.status());
    if (has_prior_time()) timing = first_fault(timing, fault_unless<Lane>(gap >= Lane{}, Status::expired));
    const Lane own = first_fault(seen.status, Cholesky(seen.cov).status(), timing);
    const Mask<Lane> counts = is_ok(job_.values.transition.data != nullptr ? timing : own);
    step.moves = counts && !ended;
    step.starts = counts && ended;
    step.gap = select(step.moves, gap, Lane{});
    if (!any(ended)) [[likely]]
      return own;
    if (job_.starts_with != nullptr) step.starts = step.starts && is_ok(own) && can_start(seen);
    fit_.forget(step.starts && is_too_old);
    recent_gap_ = select(step.starts && is_too_old, constant<Lane>(kInfinity<Lane>), recent_gap_);
    return first_fault(own, fault_unless<Lane>(step.starts || !ended, Status::unobserved));
  }

  /// If a message restarts its track, is softened or is set aside, its whole tile is compared once more.
  FUSEGRAD_KERNEL void update(Step<Lane>& step, Estimate<Lane, Dim>& seen, Lane axes, Lane& status,
                              StepTape<Lane, true>& tape, bool writes) {
    Mask<Lane> begins = step.starts;
    for (bool is_first = true;; is_first = false) {
      if (any(begins)) [[unlikely]]
        model_.start(state_, step, begins, seen);
      begins = Mask<Lane>{};
      if (any(!step.updates)) hide<Lane>(!step.updates, seen);
      const auto innovation = model_.compare(state_, step, seen);
      const Lane fault =
          first_fault(fault_if_nan(nan_unless_finite(innovation.nis())), innovation.factors().status());
      const Verdict verdict = is_first ? examine(step, seen, innovation, fault, axes, writes) : Verdict{};
      const Mask<Lane> is_plain =
          !verdict.is_outlier && !verdict.strays && !verdict.is_lost && (is_ok(fault) || !step.updates);
      if (!any(!is_plain)) [[likely]] {
        step.resolves = innovation.resolves();
        model_.accept(state_, innovation, step, seen, tape);
        if (writes) write_cost(step, innovation);  // Last, since the next step does not wait for it
        return;
      }
      begins = restart(step, seen, verdict);
      discount(step, verdict, innovation.nis(), begins, fault, status);
    }
  }

  /// Tests the message as it was sent.
  FUSEGRAD_KERNEL Verdict examine(const Step<Lane>& step, const Estimate<Lane, Dim>& seen,
                                  const auto& innovation, Lane fault, Lane axes, bool writes) {
    if (writes && job_.values.innovation.data != nullptr)
      store(job_.values.innovation.as<double>(), step.rows,
            innovation.factors().whitened(innovation.tested()));
    Verdict verdict{.is_lost = step.moves && step.updates && model_.is_lost(innovation, seen)};
    if (job_.outliers == Outlier::kept) return verdict;
    if constexpr (Formulas::kIsGeneral)
      verdict.strays = model_.strays(state_, step, step.updates && is_ok(fault) && innovation.resolves());
    const Mask<Lane> lanes = step.updates && is_ok(fault) && !innovation.resolves();
    const Quantiles<Lane> quantiles = quantiles_for(axes);
    if (job_.outliers == Outlier::softened)
      fit_.add(lanes && axes > Lane{}, innovation.nis(), axes, quantiles);
    verdict.limit = quantiles.outlier * fit_.tolerance;
    verdict.is_outlier = lanes && innovation.nis() > verdict.limit;
    return verdict;
  }

  /// Returns the lanes whose tracks start again from this message.
  FUSEGRAD_KERNEL Mask<Lane> restart(Step<Lane>& step, const Estimate<Lane, Dim>& seen,
                                     const Verdict& verdict) const {
    Mask<Lane> is_lost = verdict.is_lost && follows_a_long_gap(step, verdict.is_lost);
    if (job_.outliers == Outlier::softened)
      is_lost = is_lost ||
                begins_a_run_of_outliers(step, measures_a_position(seen), verdict.is_outlier && step.moves);
    const Mask<Lane> begins =
        job_.restart_after < kInfinity<double> ? is_lost && can_start(seen) : Mask<Lane>{};
    step.restarts = step.restarts || begins;
    step.starts = step.starts || begins;
    step.moves = step.moves && !begins;
    step.gap = select(begins, Lane{}, step.gap);
    return begins;
  }

  /// Softens or sets aside the other lanes' messages.
  FUSEGRAD_KERNEL void discount(Step<Lane>& step, const Verdict& verdict, Lane nis, Mask<Lane> begins,
                                Lane fault, Lane& status) {
    if (job_.outliers == Outlier::softened) {
      step.excess = select(verdict.is_outlier && !begins, nis / verdict.limit - 1, step.excess);
    } else {
      const Mask<Lane> is_gated = (verdict.is_outlier || verdict.strays) && !step.starts;
      fault = first_fault(fault, fault_unless<Lane>(!is_gated, Status::gated));
    }
    const Mask<Lane> failed = step.updates && !begins && !is_ok(fault);
    status = select(failed, fault, status);
    misses_ += select(failed, constant<Lane>(1), Lane{});
    step.excess = select(failed, Lane{}, step.excess);
    step.updates = step.updates && !failed && (begins || !verdict.strays);
  }

  FUSEGRAD_KERNEL void write_cost(const Step<Lane>& step, const auto& innovation) const {
    const TrackArrays& out = job_.values;
    if (out.doubt.data != nullptr) store(out.doubt.as<double>(), step.rows, 1 + step.excess);
    if (out.cost.data == nullptr) return;
    const Lane cost = 0.5F * (innovation.nis() + innovation.factors().log_volume());
    store(out.cost.as<double>(), step.rows, select(step.updates, cost, Lane{}));
  }

  [[nodiscard]] FUSEGRAD_KERNEL Mask<Lane> measures_a_position(const Estimate<Lane, Dim>& seen) const {
    Mask<Lane> some{};
    if (job_.position_axes == 0) return some;
    const auto measured = measured_axes(diagonal(seen.cov));
    FUSEGRAD_FOR(i, 0, measured.dim()) {
      if ((job_.position_axes >> i & 1) != 0) some = some || measured[i];
    }
    return some;
  }

  /// Returns the `lanes` in which the next messages are outliers too, as far as `restart_after` says, against
  /// the track as it stands.
  ///
  /// Speeds and headings fit a track that is in the wrong place. So they do not end a run of positions.
  [[nodiscard]] FUSEGRAD_KERNEL Mask<Lane> begins_a_run_of_outliers(Step<Lane>& first, Mask<Lane> is_position,
                                                                    Mask<Lane> lanes) const {
    if (!any(lanes) || job_.restart_after == kInfinity<double>) return Mask<Lane>{};
    State state = state_;
    Lane time = time_at(first.rows);
    Lane left = constant<Lane>(job_.restart_after - 1);
    Lane passed_over{};
    StepTape<Lane, true> no_tape;
    for (Index at = first.at + 1; any(lanes && left > Lane{}); ++at) {
      first.ahead = max(first.ahead, select(lanes && left > Lane{}, constant<Lane>(at - first.at), Lane{}));
      if (at == tracks_.steps()) break;
      Step<Lane> step(tracks_.rows(at), at);
      auto seen = load_messages<Lane, Dim>(job_, step.rows);
      const Lane gap = time_at(step.rows) - time;
      Lane status = first_fault(seen.status, Cholesky(seen.cov).status());
      lanes = lanes && (left <= Lane{} ||
                        (tracks_.active(at) && gap <= constant<Lane>(min(job_.motion.max_age, kLongestGap))));
      step.moves = lanes && left > Lane{} && (job_.values.transition.data != nullptr ? lanes : is_ok(status));
      step.gap = select(step.moves, gap, Lane{});
      model_.predict(state, step, status, no_tape);
      time = select(step.moves, time_at(step.rows), time);
      const Mask<Lane> is_passed_over = is_position && !measures_a_position(seen);
      hide<Lane>(!(step.moves && is_ok(status)) || is_passed_over, seen);
      passed_over += select(step.moves && is_ok(status) && is_passed_over, constant<Lane>(1), Lane{});
      lanes = lanes && passed_over <= constant<Lane>(kMostPassedOver);
      const Lane axes = count_axes<Lane>(measured_axes(diagonal(seen.cov)));
      const auto innovation = model_.compare(state, step, seen);
      const Mask<Lane> counts = axes > Lane{};
      const Lane limit = quantiles_for(axes).outlier * fit_.tolerance;
      lanes = lanes && (!counts || (innovation.nis() > limit && !innovation.resolves()));
      left -= select(counts, constant<Lane>(1), Lane{});
    }
    return lanes && left <= Lane{};
  }

  /// Whether the time since the last message that was used is far longer than some gap nearby.
  [[nodiscard]] FUSEGRAD_KERNEL Mask<Lane> follows_a_long_gap(Step<Lane>& step, Mask<Lane> lanes) const {
    constexpr int kNearby = 7;
    constexpr double kLonger = 1e3;
    if (!any(lanes)) return lanes;
    const Lane longest = (time_at(step.rows) - last_used_) * constant<Lane>(1 / kLonger);
    Mask<Lane> is_long = recent_gap_ < longest;
    step.ahead = select(lanes && !is_long, constant<Lane>(kNearby), step.ahead);
    for (Index at = step.at + 1; at <= min(step.at + kNearby, tracks_.steps() - 1); ++at) {
      const Lane gap = time_at(tracks_.rows(at)) - time_at(tracks_.rows(at - 1));
      is_long = is_long || (tracks_.active(at) && gap > Lane{} && gap < longest);
    }
    return is_long;
  }

  const ScanJob& job_;
  const Tracks<Lane>& tracks_;
  const Formulas& model_;

  State state_;
  Lane time_{};  ///< The state's time
  Lane last_used_ = constant<Lane>(-kInfinity<Lane>);
  Lane misses_{};  ///< Messages in a row that the state refused
  Lane segment_ = constant<Lane>(-1);
  Lane recent_gap_ = constant<Lane>(kInfinity<Lane>);  ///< The shortest, where each later message doubles one
  RunningFit<Lane> fit_;
};

}  // namespace fusegrad::kernels
