#pragma once

#include "kernels/ops/motion/innovation.hpp"
#include "kernels/ops/motion/opening_search.hpp"

namespace fusegrad::kernels {

/// The scratch before a filter's records: the models' slots, the sums of their parameters' gradients, and an
/// opening's.
constexpr int model_scratch_size(const ScanJob& job) {
  return job.models.slots + job.sizes[Extent::model] +
         (job.guesses != nullptr && job.pulls_back ? opening_scratch_size(job.sizes.k()) : 0);
}

/// A track's formulas for any F, Q and H, as whole matrices. Models give them afresh at each state, which
/// makes it the extended filter. A step's record is the state before it, from which the way back repeats the
/// step.
template <class Lane, class Dim>
class LinearModel {
 public:
  using State = TrackState<Lane, Dim>;
  /// The model takes a prior and drifts, and a long gap can ruin it.
  static constexpr bool kIsGeneral = true;

  FUSEGRAD_NOINLINE LinearModel(const ScanJob& job, const Rows<Lane>& tracks, const SmootherRows& smoother,
                                Lane* scratch)
      : job_(job),
        smoother_(smoother),
        k_(job.sizes.k()),
        n_(job.whole_dim()),
        inputs_(job, tracks, scratch),
        prior_{{k_, Lane{}}, {k_, Lane{}}},
        status_(check_densities(inputs_.densities)),
        sums_{{inputs_.densities.dim(), Lane{}}, scratch + job.models.slots, 1, Giving::stores},
        grad_prior_(prior_) {
    FUSEGRAD_SHARE(crew, p, 0, job.sizes[Extent::model]) sums_.parameters[p] = Lane{};
    if (job.values.prior_cov.data == nullptr) return;
    const auto prior =
        load_screened<Lane>(estimate_rows<double>(job.values.prior_mean, job.values.prior_cov), tracks, k_);
    status_ = first_fault(status_, prior.status);
    prior_ = {prior.mean, prior.cov};
  }

  /// The status of each track's own inputs.
  [[nodiscard]] FUSEGRAD_KERNEL Lane status() const { return status_; }
  [[nodiscard]] FUSEGRAD_KERNEL RecordSizes record_sizes() const {
    return {.hot = n_ * (n_ + 3) / 2 + 2, .rare = n_ * (n_ + 2) + 4};
  }
  [[nodiscard]] FUSEGRAD_KERNEL State zero() const { return State(job_); }
  [[nodiscard]] static FUSEGRAD_KERNEL Gaussian<Lane, Dim> joined(const State& state) {
    return state.of_motion();
  }
  [[nodiscard]] static FUSEGRAD_KERNEL Lane open_axes(const State& state) { return state.open; }

  /// The state at `prior_time`.
  [[nodiscard]] FUSEGRAD_NOINLINE State prior() const {
    State state = zero();
    state.mean = resized(prior_.mean, n_);
    state.cov = resized(prior_.cov, n_);
    FUSEGRAD_SHARE(crew, i, k_, n_) state.cov(i, i) = constant<Lane>(1);
    return state;
  }

  FUSEGRAD_NOINLINE void pull_back_prior(const State& adjoint, Lane grad_time) {
    grad_prior_ = adjoint.of_motion();
    sums_.give(job_.gradients.prior_time, 0, inputs_.tracks, grad_time);
  }

  FUSEGRAD_KERNEL void keep_for_smoother(const State& state, const Rows<Lane>& rows) const {
    state.save(smoother_.filtered, rows);
  }

  /// A fault in the matrices goes into `status`, and one in F or Q stops the step from moving.
  FUSEGRAD_NOINLINE void predict(State& state, Step<Lane>& step, Lane& status,
                                 StepTape<Lane, true>& tape) const {
    if (tape.hot.next != nullptr) record(state, tape);
    move(state, link(state, step, status));
  }

  /// Drops the state of these lanes for the prior, or else for one that the message will resolve.
  FUSEGRAD_NOINLINE void start(State& state, Step<Lane>& step, Mask<Lane> lanes,
                               Estimate<Lane, Dim>& seen) const {
    for (int lane = kLast; job_.guesses != nullptr && lane >= 0; --lane) {
      if (!Lanes<Mask<Lane>>::get(lanes && !from_prior(step), lane)) continue;
      if (is_a_repeat(lane)) {
        FUSEGRAD_SHARE(crew, i, 0, k_)
          Lanes<Lane>::set(state.guide[i], lane, Lanes<Lane>::get(state.guide[i], kLast));
        Lanes<Lane>::set(state.guided, lane, Lanes<Lane>::get(state.guided, kLast));
        Lanes<Lane>::set(step.ahead, lane, Lanes<Lane>::get(step.ahead, kLast));
        continue;
      }
      const Opening<Dim> opening = opening_at(step, lane);
      const OpeningSearch<Dim> search(opening);
      FUSEGRAD_SHARE(crew, i, 0, k_) Lanes<Lane>::set(state.guide[i], lane, search.start()[i]);
      Lanes<Lane>::set(state.guided, lane, search.last() + 1);
      Lanes<Lane>::set(step.ahead, lane, max<double>(Lanes<Lane>::get(step.ahead, lane), search.reach()));
    }
    begin(state, step, lanes, seen);
  }

  [[nodiscard]] FUSEGRAD_KERNEL WholeInnovation<Lane, Dim> compare(const State& state, const Step<Lane>& step,
                                                                   const Estimate<Lane, Dim>& seen) const {
    return {inputs_, state, step, seen};
  }

  /// The lanes whose prediction is so much vaguer than the message that rounding would ruin the next steps.
  [[nodiscard]] FUSEGRAD_KERNEL Mask<Lane> is_lost(const WholeInnovation<Lane, Dim>& innovation,
                                                   const Estimate<Lane, Dim>& seen) const {
    constexpr double kRatio = 1e20;
    if (job_.motion.order < 2) return Mask<Lane>{};
    const auto& pivots = innovation.factors().pivot();
    return on_some_axis(both(measured_axes(pivots), constant<Lane>(kRatio) * diagonal(seen.cov) < pivots));
  }

  /// Returns the `lanes` whose message is far off the path of their `Opening`.
  [[nodiscard]] FUSEGRAD_NOINLINE Mask<Lane> strays(const State& state, const Step<Lane>& step,
                                                    Mask<Lane> lanes) const {
    Lane found{};
    lanes = lanes && follows_guide(state);
    for (int lane = 0; any(lanes) && lane < kWidth<Lane>; ++lane) {
      if (!Lanes<Mask<Lane>>::get(lanes, lane)) continue;
      const bool is_off =
          opening_at(step, lane).first_strays(in_lane(state.guide, lane), last_guided(state, lane));
      Lanes<Lane>::set(found, lane, is_off ? 1 : 0);
    }
    return found > Lane{};
  }

  FUSEGRAD_NOINLINE void accept(State& state, const WholeInnovation<Lane, Dim>& innovation,
                                const Step<Lane>& step, const Estimate<Lane, Dim>& /*seen*/,
                                StepTape<Lane, true>& tape) const {
    if (tape.hot.next != nullptr && any(step.starts))
      Writer<Lane>{start_record(tape)}(state.guide, state.guided);
    const auto& update = innovation.update().step();
    const auto mean = state.mean + update.mean;
    state.mean = job_.turns ? retracted(mean, state.mean, job_.state_axes->angles) : mean;
    state.cov = update.cov;
    if (!any(innovation.resolves())) return;
    state.flat = innovation.update().resolution().rest;
    state.open = nonzero_rows(state.flat);
  }

  FUSEGRAD_NOINLINE void add_loss(State& adjoint, const Step<Lane>& step, Mask<Lane> lanes) const {
    State given = zero();
    if (job_.smooths) {
      given.load(smoother_.grad_filtered, step.rows);
      if (given.is_young()) adjoint.flat += select(lanes, given.flat, zero().flat);
    } else {
      static_cast<Gaussian<Lane, Dim>&>(given) = gradient_at_shown<Lane, Dim>(job_, step.rows, step.shown);
    }
    adjoint.mean = select(lanes, adjoint.mean + given.mean, adjoint.mean);
    adjoint.cov = select(lanes, adjoint.cov + given.cov, adjoint.cov);
  }

  FUSEGRAD_NOINLINE MessageGradients<Lane, Dim> pull_back(State& adjoint, Step<Lane> step, Lane weight,
                                                          StepTape<Lane, false> tape) {
    State before = zero();
    record(before, tape);
    Lane ignored{};
    const auto line = link(before, step, ignored);
    MessageGradients<Lane, Dim> found{pull_back_update(adjoint, step, weight, line, before, tape),
                                      no_fault<Lane>()};
    found.gap = pull_back_prediction(adjoint, step, line.f, before);
    return found;
  }

  /// Once the step's own gradients are stored: adds those that come through the starts' openings.
  FUSEGRAD_NOINLINE void pull_back_openings(State& adjoint, const Step<Lane>& step,
                                            StepTape<Lane, false> tape) {
    if (job_.guesses == nullptr) return;
    State first = zero();
    Reader<Lane>{start_record(tape)}(first.guide, first.guided);
    for (int lane = 0; lane < kWidth<Lane>; ++lane) {
      if (!Lanes<Mask<Lane>>::get(step.starts && !from_prior(step), lane) || is_a_repeat(lane)) continue;
      opening_at(step, lane)
          .pull_back(in_lane(first.guide, lane), last_guided(first, lane), in_lane(adjoint.guide, lane),
                     reinterpret_cast<double*>(sums_.parameters + job_.sizes[Extent::model]),
                     reinterpret_cast<double*>(sums_.parameters) + lane, kWidth<Lane>);
    }
    fill_where(step.starts, adjoint.guide, Lane{});
  }

  FUSEGRAD_NOINLINE void store_track_gradients(const Rows<Lane>& tracks) const {
    const TrackArrays& out = job_.gradients;
    if (out.process_noise.data != nullptr) store(out.process_noise.as<double>(), tracks, sums_.densities);
    store_gaussian(out.prior_mean, out.prior_cov, tracks, grad_prior_,
                   {.consecutive = false, .rows = tracks});
    for (int p = 0; p < job_.sizes[Extent::model]; ++p)
      sums_.give(out.motion_params, p, tracks, sums_.parameters[p]);
  }

 private:
  static constexpr int kLast = kWidth<Lane> - 1;

  [[nodiscard]] FUSEGRAD_KERNEL Opening<Dim> opening_at(const Step<Lane>& step, int lane) const {
    return {job_, inputs_.tracks[lane], step.at, reinterpret_cast<double*>(inputs_.scratch)};
  }

  static FUSEGRAD_KERNEL Vector<double, Dim> in_lane(const Vector<Lane, Dim>& x, int lane) {
    return on_each_axis([lane](Lane entry) { return Lanes<Lane>::get(entry, lane); }, x);
  }

  /// The position of the last message that the guide serves for, counted from the present one.
  static FUSEGRAD_KERNEL Index last_guided(const State& state, int lane) {
    return static_cast<Index>(Lanes<Lane>::get(state.guided, lane)) - 1;
  }

  /// A tile that is not full repeats the track of its last lane.
  [[nodiscard]] FUSEGRAD_KERNEL bool is_a_repeat(int lane) const {
    return lane < kLast && inputs_.tracks[lane] == inputs_.tracks[kLast];
  }

  [[nodiscard]] FUSEGRAD_KERNEL Mask<Lane> from_prior(const Step<Lane>& step) const {
    return job_.starts_with == nullptr ? step.starts && !step.restarts : Mask<Lane>{};
  }

  /// The lanes whose guide serves for the next message too.
  static FUSEGRAD_KERNEL Mask<Lane> follows_guide(const State& before) {
    return before.guided > constant<Lane>(1);
  }

  static FUSEGRAD_KERNEL void record(State& state, auto tape) {
    tape.hot(state.mean, state.cov, state.open, state.guided);
    if (state.is_young()) tape.rare(state.flat, state.guide);
  }

  [[nodiscard]] FUSEGRAD_KERNEL Lane* start_record(const auto& tape) const {
    return tape.rare.next + (n_ + 1) * k_;
  }

  FUSEGRAD_NOINLINE Line<Lane, Dim> link(const State& before, Step<Lane>& step, Lane& status) const {
    Lane own{};
    auto line = link_at(inputs_, step, before.point(follows_guide(before)), own);
    step.moves = step.moves && is_ok(own);
    status = first_fault(status, own, fault_if_nan(nan_unless_finite(inputs_.matrix(step.rows))));
    return line;
  }

  FUSEGRAD_NOINLINE void move(State& state, const Line<Lane, Dim>& line) const {
    state.mean = line.f * state.mean + line.offset;
    state.cov = sandwich(line.f, state.cov) + line.q;
    if (!state.is_young()) return;
    state.flat = cancelling_product(line.f, state.flat);
    state.open = nonzero_rows(state.flat);
    state.guide = resized(line.f * resized(state.guide, n_) + line.offset, k_);
    fill_where(!follows_guide(state), state.guide, Lane{});
    state.guided = max(state.guided - 1, Lane{});
  }

  /// The axes that the message gives outright are flat, and so are the others unless they have an initial
  /// variance. With one, the axes of a `measure` wait for the next message. An orientation begins at the
  /// message's, since it is linearised there.
  FUSEGRAD_NOINLINE void begin(State& state, const Step<Lane>& step, Mask<Lane> lanes,
                               Estimate<Lane, Dim>& seen) const {
    const auto picks = inputs_.matrix(step.rows);
    const auto measured = measured_axes(diagonal(seen.cov));
    const Vector<Lane, Dim> ones(seen.mean.dim(), constant<Lane>(1));
    const auto known = Vector<Lane, Dim>(k_, Lane{}) < transposed(picks) * only_on(measured, ones);
    const bool is_flat = job_.initial_variance == kInfinity<double>;
    auto mean = load_vector<Lane>(job_.initial_mean, 0, step.rows, k_);
    if (job_.state_axes != nullptr)
      mean = select(known, transposed(picks) * only_on(measured, seen.mean), mean);
    if (job_.guesses != nullptr) mean = state.guide;
    const Mask<Lane> has_prior = from_prior(step);

    State first = zero();
    first.mean = resized(select(has_prior, prior_.mean, mean), n_);
    first.cov = resized(select(has_prior, prior_.cov, Symmetric<Lane, Dim>(k_, Lane{})), n_);
    FUSEGRAD_SHARE(crew, i, 0, n_) {
      if (i >= k_) {
        first.cov(i, i) = constant<Lane>(1);
      } else {
        first.flat(i, i) = select(!has_prior && (is_flat ? lanes : known[i]), constant<Lane>(1), Lane{});
        if (!is_flat)
          first.cov(i, i) += select(has_prior || known[i], Lane{}, constant<Lane>(job_.initial_variance));
      }
    }
    first.open = nonzero_rows(first.flat);
    first.guide = state.guide;
    first.guided = select(has_prior, Lane{}, state.guided);
    state.set_where(lanes, first);
    if (is_flat || job_.models.measure == nullptr) return;
    const auto waits = on_each_axis([&](Lane count) { return lanes && !has_prior && count == Lane{}; },
                                    picks * Vector<Lane, Dim>(k_, constant<Lane>(1)));
    leave_out(waits, measured, seen.cov);
  }

  FUSEGRAD_NOINLINE Gaussian<Lane, Dim> pull_back_update(State& adjoint, const Step<Lane>& step, Lane weight,
                                                         const Line<Lane, Dim>& line, State state,
                                                         const StepTape<Lane, false>& tape) {
    auto seen = load_messages<Lane, Dim>(job_, step.rows);
    move(state, line);
    if (any(step.starts)) {
      Reader<Lane>{start_record(tape)}(state.guide, state.guided);
      begin(state, step, step.starts, seen);
    }
    hide<Lane>(!step.updates, seen);
    auto found = compare(state, step, seen).pull_back(adjoint, weight, sums_);
    if (any(step.starts)) pull_back_start(adjoint, step, seen, found.mean);
    return found;
  }

  /// Pulls back a track's start, and leaves the gradient at the guide for `pull_back_openings`.
  FUSEGRAD_NOINLINE void pull_back_start(State& adjoint, const Step<Lane>& step,
                                         const Estimate<Lane, Dim>& seen, Vector<Lane, Dim>& grad_seen) {
    const auto first = adjoint.of_motion();
    const Mask<Lane> has_prior = from_prior(step);
    grad_prior_.set_where(has_prior, {grad_prior_.mean + first.mean, grad_prior_.cov + first.cov});
    State earlier = zero();
    if (job_.guesses != nullptr) {
      earlier.guide = select(has_prior, earlier.guide, adjoint.guide + first.mean);
    } else if (job_.state_axes != nullptr) {
      const auto more = only_on(measured_axes(diagonal(seen.cov)), inputs_.matrix(step.rows) * first.mean);
      grad_seen = select(step.starts && !has_prior, grad_seen + more, grad_seen);
    }
    adjoint.set_where(step.starts, earlier);
  }

  /// Returns the gradient at the gap.
  FUSEGRAD_NOINLINE Lane pull_back_prediction(State& adjoint, const Step<Lane>& step,
                                              const Square<Lane, Dim>& f, const State& before) {
    Line<Lane, Dim> grad{grad_of_sandwich(adjoint.cov, f, before.cov), adjoint.mean, adjoint.cov};
    add_outer(grad.f, adjoint.mean, before.mean);
    adjoint.mean = transposed(f) * adjoint.mean;
    adjoint.cov = sandwich(transposed(f), adjoint.cov);
    if (before.is_young()) {
      const auto grad_guide = resized(adjoint.guide, n_);
      grad.f += product(adjoint.flat, transposed(before.flat));
      add_outer(grad.f, grad_guide, resized(before.guide, n_));
      grad.offset += grad_guide;
      adjoint.flat = product(transposed(f), adjoint.flat);
      adjoint.guide = resized(transposed(f) * grad_guide, k_);
    }
    if (const LinkGradients& more = smoother_.grad_links; more.transition != nullptr) {
      grad.f += load_matrix<Lane>(more.transition, n_ * n_, step.rows, n_, n_);
      grad.offset += load_vector<Lane>(more.offset, n_, step.rows, n_);
      grad.q += load_symmetric_part<Lane>(more.noise, n_ * n_, step.rows, n_);
    }
    fill_where(!step.moves, grad.f, Lane{});
    fill_where(!step.moves, grad.offset, Lane{});
    fill_where(!step.moves, grad.q, Lane{});
    if (job_.drift.coefficients != nullptr) Drift<Lane, Dim>(job_, step.rows).pull_back_move(grad.f, grad.q);

    auto own = grad.resized_to(k_);
    Vector<Lane, Dim> grad_point(k_, Lane{});
    const Lane grad_gap = pull_back_movement(inputs_, step, before.point(follows_guide(before)),
                                             resized(f, k_, k_), own, grad_point, sums_);
    adjoint.add_at_point(follows_guide(before), grad_point);
    return grad_gap;
  }

  const ScanJob& job_;
  const SmootherRows& smoother_;
  Dim k_;
  Dim n_;  ///< With the drifts
  TrackInputs<Lane, Dim> inputs_;
  Gaussian<Lane, Dim> prior_;
  Lane status_;
  TrackSums<Lane, Dim> sums_;
  Gaussian<Lane, Dim> grad_prior_;
};

struct AnyLinearModel {
  template <class Lane, class Dim>
  using In = LinearModel<Lane, Dim>;
};

}  // namespace fusegrad::kernels
