/// The Kalman filter along each track, and the sweep back along it that gives every gradient.
///
/// This file decides what each message does: whether it starts the track, updates it or is set aside. A model
/// in ops/motion/ has the formulas.
#pragma once

#include "kernels/linalg/cholesky.hpp"
#include "kernels/ops/motion/linear_model.hpp"
#include "kernels/patterns/scan/tracks.hpp"

namespace fusegrad::kernels {

/// In lanes, for any model with a state of k axes: what a step leaves for the way back, and a checkpoint.
constexpr int record_size(int k) { return k * (k + 2) + 3; }
constexpr int checkpoint_size(int k) { return k * (k + 3) / 2 + 4; }

/// The scratch before the records: the models' slots, and then the sums of their parameters' gradients.
constexpr int model_scratch_size(const ScanJob& job) { return job.models.slots + job.sizes[Extent::model]; }

inline constexpr int kLargestFixedTrack = 4;

/// Whether the formulas of ops/motion/constant_velocity.hpp serve.
constexpr bool has_fixed_model(const ScanJob& job) {
  return job.measures_positions && !job.smooths && job.sizes.d() >= 2 && job.sizes.d() <= kLargestFixedTrack;
}

/// The way back needs a record of each step. A track goes in blocks of steps whose records fit in the cache:
/// it keeps a checkpoint before each block, and filters the block again from there when its turn comes.
struct FilterMemory {
  Index block_length = 0;
  double* checkpoints = nullptr;  ///< One, of whole lanes, for each `block_length` messages
  int lanes = 1;                  ///< Those of the widest tile
  StepRows steps{};
  LinkGradients smoothing{};
};

template <class Model, class Lane, class Dim>
class FilterSweeps {
 public:
  FUSEGRAD_KERNEL FilterSweeps(const ScanJob& job, const FilterMemory& memory, const Tile<Lane, Dim>& tile)
      : job_(job),
        memory_(memory),
        tracks_(job.groups, tile),
        model_(job, tracks_.numbers(), memory.smoothing, tile.scratch),
        records_(job.pulls_back ? tile.scratch + model_scratch_size(job) : nullptr),
        state_(model_.zero()),
        adjoint_(model_.zero()) {}

  FUSEGRAD_KERNEL void run() {
    const Index length = job_.pulls_back ? memory_.block_length : max(tracks_.steps(), 1);
    const Index last = (tracks_.steps() - 1) / length;
    for (Index turn = 0; turn <= 2 * last; ++turn) {
      const Index block = turn <= last ? turn : 2 * last - turn;
      if (turn < last) checkpoint(Writer<Lane>{checkpoint_of(block)});
      if (turn > last) checkpoint(Reader<Lane>{checkpoint_of(block)});
      const Index begin = block * length;
      const Index count = min(length, tracks_.steps() - begin);
      for (Index at = 0; at < count; ++at)
        advance(begin + at, turn <= last, turn >= last ? record_of(at) : nullptr);
      for (Index at = count - 1; at >= 0 && turn >= last && job_.pulls_back; --at)
        pull_back(begin + at, record_of(at));
    }
    if (job_.pulls_back) model_.store_track_gradients(tracks_.numbers());
  }

 private:
  static constexpr int kPrefetchSteps = 2;
  static constexpr double kLongestGap = 1e30;  ///< So that Q stays finite

  [[nodiscard]] FUSEGRAD_KERNEL Lane* record_of(Index at) const {
    return records_ != nullptr ? records_ + at * model_.record_size() : nullptr;
  }

  [[nodiscard]] FUSEGRAD_KERNEL Lane* checkpoint_of(Index block) const {
    const std::size_t slot = tracks_.first() / memory_.block_length + block;
    return reinterpret_cast<Lane*>(memory_.checkpoints +
                                   slot * checkpoint_size(job_.sizes.k()) * memory_.lanes);
  }

  FUSEGRAD_KERNEL void checkpoint(auto cursor) {
    cursor(time_, last_used_, strikes_, segment_);
    state_.each_field(cursor);
  }

  /// Takes in one message. Its results are written only the first time.
  FUSEGRAD_KERNEL void advance(Index at, bool writes, Lane* record) {
    const Coming<Lane> coming = tracks_.coming(at + kPrefetchSteps);
    Step<Lane> step;
    step.rows = tracks_.rows(at);
    auto seen = load_messages<Lane, Dim>(job_, step.rows, &coming);
    const Lane time = gather<Lane>(job_.values.time.as<double>(), step.rows, job_.values.time.stride);
    Lane status = admit(step, seen, time, tracks_.active(at));

    Writer<Lane> tape{record != nullptr ? record + 3 : nullptr};
    auto link = model_.link(state_, step, status);
    model_.predict(state_, link, tape);
    if (any(step.starts)) model_.start(state_, link, step.starts, seen);
    step.updates = is_ok(status) && (job_.starts_with != nullptr ? !step.starts : is_ok(status));
    const Lane measured = count_axes<Lane>(measured_axes(diagonal(seen.cov)));
    const Lane cost = update(step, link, seen, measured, status, tape, writes);

    step.used = is_ok(status);
    const Mask<Lane> informs = step.starts || (step.used && measured > Lane{});
    time_ = select(step.moves || step.starts, time, time_);
    last_used_ = select(informs, time, last_used_);
    strikes_ = select(informs, Lane{}, strikes_);
    segment_ += select(step.starts, constant<Lane>(1), Lane{});
    if (record != nullptr)
      FUSEGRAD_ONCE(crew) {
        record[0] = step.gap;
        record[1] = as_sign<Lane>(step.moves, step.starts);
        record[2] = as_sign<Lane>(step.updates, !step.used);
      }
    if (writes) write(step, cost, status, coming);
  }

  /// Returns the message's status so far, and settles whether it starts the track or moves it on. With the
  /// caller's own transitions, one that is set aside still does.
  FUSEGRAD_KERNEL Lane admit(Step<Lane>& step, const Estimate<Lane, Dim>& seen, Lane time,
                             Mask<Lane> active) const {
    const Mask<Lane> ended = time - last_used_ > constant<Lane>(job_.motion.max_age) ||
                             strikes_ >= constant<Lane>(job_.restart_after);
    const Lane gap = select(ended, Lane{}, time - time_);
    const Lane timing =
        first_fault(fault_unless<Lane>(active && nan_unless_finite(time) + gap < constant<Lane>(kLongestGap),
                                       Status::not_finite),
                    model_.status());
    const Lane own = first_fault(seen.status, Cholesky(seen.cov).status(), timing);
    const Mask<Lane> counts = is_ok(job_.values.transition.data != nullptr ? timing : own);
    step.moves = counts && !ended;
    step.starts = counts && ended;
    step.gap = select(step.moves, gap, Lane{});
    if (!any(ended)) [[likely]]
      return own;
    if (job_.starts_with != nullptr) {
      step.starts = step.starts && is_ok(own) &&
                    on_flagged_axes<Lane>(measured_axes(diagonal(seen.cov)), job_.starts_with);
    }
    return first_fault(own, fault_unless<Lane>(step.starts || !ended, Status::unobserved));
  }

  /// Returns the cost. If the gate sets a message aside, the others of its tile are compared once more.
  FUSEGRAD_KERNEL Lane update(Step<Lane>& step, auto& link, Estimate<Lane, Dim>& seen, Lane measured,
                              Lane& status, Writer<Lane>& tape, bool wants_cost) {
    for (;;) {
      if (any(!step.updates)) hide<Lane>(!step.updates, seen);
      const auto innovation = model_.compare(state_, link, seen);
      Lane fault =
          first_fault(innovation.c.status(), fault_if_nan(nan_unless_finite(innovation.pull.quadratic)));
      if (job_.gates != nullptr) {
        const Lane limit =
            map_lanes(measured, [this](double axes) { return job_.gates[static_cast<int>(axes)]; });
        fault = first_fault(
            fault, fault_unless<Lane>(innovation.pull.quadratic <= limit || step.starts, Status::gated));
      }
      const Mask<Lane> failed = step.updates && !is_ok(fault);
      if (!any(failed)) [[likely]] {
        model_.accept(state_, innovation, seen, tape);
        if (!wants_cost) return Lane{};
        return select(step.updates, 0.5F * (innovation.pull.quadratic + innovation.c.log_volume()), Lane{});
      }
      status = select(failed, fault, status);
      strikes_ += select(failed, constant<Lane>(1), Lane{});
      step.updates = step.updates && !failed;
    }
  }

  FUSEGRAD_KERNEL void write(const Step<Lane>& step, Lane cost, Lane status,
                             const Coming<Lane>& coming) const {
    const TrackArrays& out = job_.values;
    if (out.state_mean.data != nullptr || out.state_cov.data != nullptr) {
      const auto& whole = model_.joined(state_);
      const Lane overflow = nan_unless_finite(whole.mean) + nan_unless_finite(whole.cov);
      status = first_fault(status, fault_if_nan(overflow));
      store_gaussian(out.state_mean, out.state_cov, step.rows, whole, coming);
    }
    store_status(job_.status, step.rows, status);
    if (out.cost.data != nullptr) store(out.cost.as<double>(), step.rows, cost);
    if (job_.segment != nullptr) scatter(job_.segment, step.rows, segment_);
    if (memory_.steps.gap == nullptr) return;
    store(memory_.steps.gap, step.rows, step.gap);
    store(memory_.steps.sign, step.rows, as_sign<Lane>(step.moves, step.starts));
  }

  /// Takes `adjoint_`, the loss's gradient at the state, from after this message to before it.
  FUSEGRAD_KERNEL void pull_back(Index at, Lane* record) {
    const Step<Lane> step{.rows = tracks_.rows(at),
                          .gap = record[0],
                          .moves = record[1] > Lane{},
                          .starts = record[1]<Lane{}, .updates = record[2]> Lane{},
                          .used = record[2] >= Lane{}};
    const TrackArrays& gradients = job_.gradients;
    if (gradients.state_mean.data != nullptr)
      model_.add_loss(adjoint_, step.rows, job_.smooths ? tracks_.active(at) : step.used);
    const Lane weight = select(
        step.updates, gather<Lane>(gradients.cost.as<double>(), step.rows, gradients.cost.stride), Lane{});
    const auto found = model_.pull_back(adjoint_, step, weight, Reader<Lane>{record + 3});

    store_gaussian(gradients.mean, gradients.cov, step.rows, found.seen, tracks_.coming(at - kPrefetchSteps));
    Lane overflow = nan_unless_finite(found.seen.mean) + nan_unless_finite(found.seen.cov);
    if (gradients.time.data != nullptr) {
      const Lane grad_gap = select(step.moves, found.gap, Lane{});
      overflow += nan_unless_finite(grad_gap - grad_next_gap_);
      store(gradients.time.as<double>(), step.rows, grad_gap - grad_next_gap_);
      grad_next_gap_ = select(step.moves || step.starts, grad_gap, grad_next_gap_);
    }
    const Mask<Lane> overflows = step.used && !is_ok(overflow);
    for (int lane = 0; any(overflows) && lane < kWidth<Lane>; ++lane) {
      if (Lanes<Mask<Lane>>::get(overflows, lane))
        FUSEGRAD_ONCE(crew) job_.status[step.rows[lane]] = Status::not_finite;
    }
  }

  using Formulas = typename Model::template In<Lane, Dim>;

  const ScanJob& job_;
  const FilterMemory& memory_;
  Tracks<Lane> tracks_;
  Formulas model_;
  Lane* records_;

  typename Formulas::State state_;
  Lane time_{};  ///< Of the state
  Lane last_used_ = constant<Lane>(-kInfinity<Lane>);
  Lane strikes_{};  ///< Messages in a row that the state refused
  Lane segment_ = constant<Lane>(-1);

  typename Formulas::State adjoint_;
  Lane grad_next_gap_{};
};

/// Its items are the groups, longest first.
template <class Model>
struct Filter {
  static constexpr KernelTraits kTraits{.large = false};

  ScanJob job;
  FilterMemory memory;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    FilterSweeps<Model, Lane, Dim>(job, memory, tile).run();
  }
};

}  // namespace fusegrad::kernels
