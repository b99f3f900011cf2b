/// The smoother's sweep back along each track, and its pull-back, which therefore goes forward. Their items
/// are the groups, longest first.
#pragma once

#include "kernels/ops/motion/smoothing_step.hpp"

namespace fusegrad::kernels {

/// A mean and a covariance for each message.
struct StateRows {
  Operand mean;
  Operand cov;

  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_NOINLINE Gaussian<Lane, Dim> load(const Rows<Lane>& rows, Dim dim) const {
    return load_gaussian<Lane>(mean, cov, rows, dim);
  }

  template <class Lane, class Dim>
  FUSEGRAD_NOINLINE void save(const Rows<Lane>& rows, const Gaussian<Lane, Dim>& state) const {
    store_gaussian(mean, cov, rows, state, {.consecutive = false, .rows = rows});
  }
};

/// What the filter did at a message. Past the end of a track, it is as if another started.
template <class Lane>
FUSEGRAD_NOINLINE Step<Lane> recall_step(const StepRows& steps, const Tracks<Lane>& tracks, Index at) {
  Step<Lane> step{};
  step.rows = tracks.rows(min(at, tracks.steps() - 1));
  const Lane sign = select(tracks.active(at), gather<Lane>(steps.sign, step.rows), constant<Lane>(-1));
  step.moves = sign > Lane{};
  step.starts = sign < Lane{};
  step.gap = select(step.moves, gather<Lane>(steps.gap, step.rows), Lane{});
  return step;
}

struct Smooth {
  static constexpr KernelTraits kTraits{.large = false};

  ScanJob job;
  StepRows steps;
  StateRows filtered;
  StateRows smoothed;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    const Tracks<Lane> tracks(job.groups, tile);
    const TrackInputs<Lane, Dim> inputs(job, tracks.numbers(), tile.scratch);
    const Dim k(job.sizes.k());
    Gaussian<Lane, Dim> state{{k, Lane{}}, {k, Lane{}}};
    for (Index at = tracks.steps() - 1; at >= 0; --at) {
      const Step<Lane> next = recall_step(steps, tracks, at + 1);
      const auto own = filtered.load<Lane>(tracks.rows(at), k);
      if (any(next.moves)) {
        const Link<Lane, Dim> link(inputs, next, own.mean);
        state.set_where(next.moves, SmoothingStep(job, own, link, state).result());
      }
      state.set_where(next.starts, own);
      smoothed.save(tracks.rows(at), state);
    }
  }
};

/// From the job's gradients at the smoothed states to those at the filtered ones, and at each `Link`.
struct PullBackSmoothing {
  static constexpr KernelTraits kTraits{.large = false};

  Smooth forward;
  StateRows grad_filtered;
  LinkGradients grad_links;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    const ScanJob& job = forward.job;
    const Tracks<Lane> tracks(job.groups, tile);
    const TrackInputs<Lane, Dim> inputs(job, tracks.numbers(), tile.scratch);
    const Dim k(job.sizes.k());
    const Gaussian<Lane, Dim> zero{{k, Lane{}}, {k, Lane{}}};
    Gaussian<Lane, Dim> adjoint = zero;
    for (Index at = 0; at < tracks.steps(); ++at) {
      const Rows<Lane> rows = tracks.rows(at);
      const auto given = StateRows{job.gradients.state_mean, job.gradients.state_cov}.load<Lane>(rows, k);
      adjoint.set_where(is_ok(gather<Lane>(job.status, rows)),
                        {adjoint.mean + given.mean, adjoint.cov + given.cov});

      const Step<Lane> next = recall_step(forward.steps, tracks, at + 1);
      Gaussian<Lane, Dim> own = zero;
      own.set_where(next.starts, adjoint);
      adjoint.set_where(next.starts, zero);
      if (any(next.moves)) {
        const auto filtered = forward.filtered.load<Lane>(rows, k);
        const Link<Lane, Dim> link(inputs, next, filtered.mean);
        const auto later = forward.smoothed.load<Lane>(next.rows, k);
        const auto found = SmoothingStep(job, filtered, link, later).pull_back(adjoint);
        own.set_where(next.moves, found.filtered);
        adjoint.set_where(next.moves, found.next);
        store(grad_links.transition, next.rows, found.f);  // Only those of a step that moves are read.
        store(grad_links.offset, next.rows, found.offset);
        store(grad_links.noise, next.rows, found.q);
      }
      grad_filtered.save(rows, own);
    }
  }
};

}  // namespace fusegrad::kernels
