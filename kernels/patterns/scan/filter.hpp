/// The Kalman filter along each track, and the sweep back along it that gives every gradient.
#pragma once

#include "kernels/ops/motion/linear_model.hpp"
#include "kernels/patterns/scan/running_track.hpp"

namespace fusegrad::kernels {

// In lanes, for any model with a whole state of n axes: the two parts of what a step leaves for the way back,
// and a checkpoint.
constexpr int record_size(int n) { return n * (n + 2) + 5; }
constexpr int rare_record_size(int n) { return n * (n + 2) + 8; }
constexpr int checkpoint_size(int n) { return n * (3 * n + 5) / 2 + 13; }

inline constexpr int kLargestFixedTrack = 4;

/// Whether the formulas of ops/motion/constant_velocity.hpp serve.
constexpr bool has_fixed_model(const ScanJob& job) {
  return job.measures_positions && !job.smooths && job.drift.coefficients == nullptr && job.sizes.d() >= 2 &&
         job.sizes.d() <= kLargestFixedTrack;
}

/// The way back needs a record of each step. A track goes in blocks of steps whose records fit in the cache:
/// it keeps a checkpoint before each block, and filters the block again from there when its turn comes.
struct FilterMemory {
  Index block_length = 0;
  double* checkpoints = nullptr;  ///< One, of whole lanes, for each `block_length` messages
  int lanes = 1;                  ///< The lanes of the widest tile
  SmootherRows smoother{};
};

/// A track that is far longer than the others leaves their lanes idle, and then filtering it again would take
/// a third of the time. So on a CPU it has room for far more records.
struct LoneTrack {
  FilterMemory memory{};
  double* records = nullptr;
};

/// Whether a track should not share a tile with one of that length.
constexpr bool dwarfs(Index length, Index other) { return other < length / 8; }

template <class Model, class Lane, class Dim>
class FilterSweeps {
 public:
  FUSEGRAD_KERNEL FilterSweeps(const ScanJob& job, const FilterMemory& memory, const Tile<Lane, Dim>& tile)
      : job_(job),
        memory_(memory),
        tracks_(job.groups, tile),
        model_(job, tracks_.numbers(), memory.smoother, tile.scratch),
        records_(job.pulls_back ? tile.scratch + model_scratch_size(job) : nullptr),
        track_(job, tracks_, model_),
        adjoint_(model_.zero()) {}

  FUSEGRAD_KERNEL void run() {
    const Index length = job_.pulls_back ? memory_.block_length : max(tracks_.steps(), 1);
    const Index last = (tracks_.steps() - 1) / length;
    for (Index iteration = 0; iteration <= 2 * last; ++iteration) {
      const Index block = iteration <= last ? iteration : 2 * last - iteration;
      if (iteration < last) track_.each_field(Writer<Lane>{checkpoint_of(block)});
      if (iteration > last) track_.each_field(Reader<Lane>{checkpoint_of(block)});
      const Index begin = block * length;
      const Index count = min(length, tracks_.steps() - begin);
      for (Index at = 0; at < count; ++at)
        advance(begin + at, iteration <= last,
                iteration >= last ? tape_at<true>(at) : StepTape<Lane, true>{});
      for (Index at = count - 1; at >= 0 && iteration >= last && job_.pulls_back; --at)
        pull_back(begin + at, tape_at<false>(at));
    }
    if (!job_.pulls_back) return;
    if constexpr (Formulas::kIsGeneral) {
      if (job_.values.prior_time.data != nullptr) model_.pull_back_prior(adjoint_, -grad_next_gap_);
    }
    model_.store_track_gradients(tracks_.numbers());
  }

 private:
  static constexpr int kPrefetchSteps = 2;

  template <bool Store>
  [[nodiscard]] FUSEGRAD_KERNEL StepTape<Lane, Store> tape_at(Index at) const {
    if (records_ == nullptr) return {};
    const auto [hot, rare] = model_.record_sizes();
    return {{records_ + at * (kRecordHeader + hot)},
            {records_ + memory_.block_length * (kRecordHeader + hot) + at * (kRecordHeader + rare)}};
  }

  template <bool Store>
  static FUSEGRAD_KERNEL StepTape<Lane, Store> past_header(const StepTape<Lane, Store>& tape) {
    if (tape.hot.next == nullptr) return {};
    return {{tape.hot.next + kRecordHeader}, {tape.rare.next + kRecordHeader}};
  }

  [[nodiscard]] FUSEGRAD_KERNEL Lane* checkpoint_of(Index block) const {
    const std::size_t slot = tracks_.first() / memory_.block_length + block;
    return reinterpret_cast<Lane*>(memory_.checkpoints +
                                   slot * checkpoint_size(job_.whole_dim()) * memory_.lanes);
  }

  /// Takes in one message. Its results are written only the first time.
  FUSEGRAD_KERNEL void advance(Index at, bool writes, StepTape<Lane, true> tape) {
    const Prefetch<Lane> to_prefetch = tracks_.plan_prefetch(at + kPrefetchSteps);
    Step<Lane> step(tracks_.rows(at), at);
    const Lane status = track_.take(step, to_prefetch, past_header(tape), writes);
    if (writes) write(step, status, to_prefetch);
    if (tape.hot.next == nullptr) return;
    const Mask<Lane> is_rare = step.restarts || step.resolves || step.excess > Lane{} || step.shown.differs();
    Lane start_sign = as_sign<Lane>(step.moves, step.starts);
    Lane use_sign = as_sign<Lane>(step.updates, !step.used);
    Lane rare_sign = as_sign<Lane>(is_rare, Mask<Lane>{});
    tape.hot(step.gap, start_sign, use_sign, rare_sign);
    if (!any(is_rare)) [[likely]]
      return;
    Lane kind = as_sign<Lane>(step.resolves, Mask<Lane>{}) + 2 * as_sign<Lane>(step.restarts, Mask<Lane>{});
    tape.rare(kind, step.excess, step.shown.open_axes, step.shown.factor);
  }

  [[nodiscard]] FUSEGRAD_KERNEL Step<Lane> recall(Index at, const StepTape<Lane, false>& tape) const {
    const Lane* header = tape.hot.next;
    Step<Lane> step(tracks_.rows(at), at);
    step.gap = header[0];
    step.moves = header[1] > Lane{};
    step.starts = header[1] < Lane{};
    step.updates = header[2] > Lane{};
    step.used = header[2] >= Lane{};
    if (!any(header[3] > Lane{})) [[likely]]
      return step;
    const Lane* rare = tape.rare.next;
    step.restarts = rare[0] > constant<Lane>(1);
    step.resolves = rare[0] == constant<Lane>(1) || rare[0] == constant<Lane>(3);
    step.excess = rare[1];
    step.shown = {rare[2], rare[3]};
    return step;
  }

  FUSEGRAD_KERNEL void write(const Step<Lane>& step, Lane status, const Prefetch<Lane>& to_prefetch) const {
    const TrackArrays& out = job_.values;
    const SmootherRows& smoother = memory_.smoother;
    if (out.state_mean.data != nullptr || out.state_cov.data != nullptr || smoother.gap != nullptr) {
      const auto whole = model_.joined(track_.state());
      status =
          first_fault(status, fault_if_nan(nan_unless_finite(whole.mean) + nan_unless_finite(whole.cov)));
      step.shown.store(out, step.rows, whole, to_prefetch);
    }
    store_status(job_.status, step.rows, status);
    if (job_.segment != nullptr) scatter(job_.segment, step.rows, track_.segment());
    if (smoother.gap == nullptr) return;
    store(smoother.gap, step.rows, step.gap);
    store(smoother.sign, step.rows, as_sign<Lane>(step.moves, step.starts));
    store(smoother.factor, step.rows, step.shown.factor);
    model_.keep_for_smoother(track_.state(), step.rows);
  }

  /// Takes `adjoint_`, the loss's gradient at the state, from after this message to before it.
  FUSEGRAD_KERNEL void pull_back(Index at, const StepTape<Lane, false>& tape) {
    const Step<Lane> step = recall(at, tape);
    const TrackArrays& gradients = job_.gradients;
    if (gradients.state_mean.data != nullptr)
      model_.add_loss(adjoint_, step, job_.smooths ? tracks_.active(at) : step.used);
    const Lane weight = select(
        step.updates, gather<Lane>(gradients.cost.as<double>(), step.rows, gradients.cost.stride), Lane{});
    const auto found = model_.pull_back(adjoint_, step, weight, past_header(tape));

    store_gaussian(gradients.mean, gradients.cov, step.rows, found.seen,
                   tracks_.plan_prefetch(at - kPrefetchSteps));
    Lane overflow = nan_unless_finite(found.seen.mean) + nan_unless_finite(found.seen.cov);
    const Lane grad_gap = select(step.moves, found.gap, Lane{});
    if (gradients.time.data != nullptr) {
      overflow += nan_unless_finite(grad_gap - grad_next_gap_);
      store(gradients.time.as<double>(), step.rows, grad_gap - grad_next_gap_);
    }
    grad_next_gap_ = select(step.moves || step.starts, grad_gap, grad_next_gap_);
    if (any(step.starts)) model_.pull_back_openings(adjoint_, step, past_header(tape));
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
  RunningTrack<Formulas, Lane, Dim> track_;
  typename Formulas::State adjoint_;
  Lane grad_next_gap_{};
};

/// Filters each group as a track. The items are the groups, longest first.
template <class Model>
struct Filter {
  static constexpr KernelTraits kTraits{.large = false};

  ScanJob job;
  FilterMemory memory;
  const LoneTrack* lone = nullptr;  ///< For the first item, or null

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    FilterSweeps<Model, Lane, Dim>(job, memory, tile).run();
  }
};

}  // namespace fusegrad::kernels
