/// The smoother's sweep back along each track, and its pull-back, which therefore goes forward. Their items
/// are the groups, longest first.
#pragma once

#include "kernels/ops/motion/smoothing_step.hpp"
#include "kernels/patterns/scan/running_fit.hpp"

namespace fusegrad::kernels {

/// What the filter did at a message. Past the end of a track, it is as if another started.
template <class Lane>
FUSEGRAD_NOINLINE Step<Lane> recall_step(const SmootherRows& steps, const Tracks<Lane>& tracks, Index at) {
  Step<Lane> step(tracks.rows(min(at, tracks.steps() - 1)), 0);
  const Lane sign = select(tracks.active(at), gather<Lane>(steps.sign, step.rows), constant<Lane>(-1));
  step.moves = sign > Lane{};
  step.starts = sign < Lane{};
  step.gap = select(step.moves, gather<Lane>(steps.gap, step.rows), Lane{});
  return step;
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL Line<Lane, Dim> recall_link(const TrackInputs<Lane, Dim>& inputs, const Step<Lane>& next,
                                            const TrackState<Lane, Dim>& filtered) {
  Lane ignored{};
  return link_at(inputs, next, filtered.point(filtered.guided > constant<Lane>(1)), ignored);
}

struct Smooth {
  static constexpr KernelTraits kTraits{.large = false};

  ScanJob job;
  SmootherRows rows;
  StateRows smoothed;  ///< The whole states, which only a pull-back needs
  double* open_axes;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    const Tracks<Lane> tracks(job.groups, tile);
    const TrackInputs<Lane, Dim> inputs(job, tracks.numbers(), tile.scratch);
    TrackState<Lane, Dim> state(job);
    TrackState<Lane, Dim> own(job);
    LaterWidening<Lane> widening;
    for (Index at = tracks.steps() - 1; at >= 0; --at) {
      const Rows<Lane> here = tracks.rows(at);
      const Step<Lane> next = recall_step(rows, tracks, at + 1);
      own.load(rows.filtered, here);
      if (any(next.moves)) {
        const auto link = recall_link(inputs, next, own);
        SmoothingStep(job, own, link, state).give(next.moves, state);
      }
      if (any(next.starts)) state.set_where(next.starts, own);
      const Lane factor = select(tracks.active(at), gather<Lane>(rows.factor, here), constant<Lane>(1));
      const Shown<Lane> shown{state.open, widening.before(factor)};
      shown.store(job.values, here, state.of_motion(), {.consecutive = false, .rows = here});
      if (smoothed.mean.data == nullptr) continue;
      state.save(smoothed, here);
      store(open_axes, here, shown.open_axes);
      store(rows.factor, here, shown.factor);
    }
  }
};

/// From the job's gradients at the smoothed states to those at the filtered ones, and at each link.
struct PullBackSmoothing {
  static constexpr KernelTraits kTraits{.large = false};

  Smooth forward;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    const auto& [job, rows, smoothed, open_axes] = forward;
    const Tracks<Lane> tracks(job.groups, tile);
    const TrackInputs<Lane, Dim> inputs(job, tracks.numbers(), tile.scratch);
    const TrackState<Lane, Dim> zero(job);
    Gaussian<Lane, Dim> adjoint = zero;
    TrackState<Lane, Dim> filtered = zero;
    TrackState<Lane, Dim> later = zero;
    if (job.values.prior_time.data !=
        nullptr) {  // The first step moves too, but no state is smoothed across it.
      const Square<Lane, Dim> none(zero.mean.dim(), Lane{});
      store(rows.grad_links.transition, tracks.rows(0), none);
      store(rows.grad_links.offset, tracks.rows(0), zero.mean);
      store(rows.grad_links.noise, tracks.rows(0), none);
    }
    for (Index at = 0; at < tracks.steps(); ++at) {
      const Rows<Lane> here = tracks.rows(at);
      const auto given = gradient_at_shown<Lane, Dim>(
          job, here, {gather<Lane>(open_axes, here), gather<Lane>(rows.factor, here)});
      adjoint.set_where(is_ok(gather<Lane>(job.status, here)),
                        {adjoint.mean + given.mean, adjoint.cov + given.cov});

      const Step<Lane> next = recall_step(rows, tracks, at + 1);
      TrackState<Lane, Dim> own = zero;
      static_cast<Gaussian<Lane, Dim>&>(own) = adjoint;
      if (any(next.moves)) {
        filtered.load(rows.filtered, here);
        later.load(smoothed, next.rows);
        const auto link = recall_link(inputs, next, filtered);
        Gaussian<Lane, Dim> grad_next = zero;
        const auto grad_link = SmoothingStep(job, filtered, link, later).pull_back(own, grad_next);
        own.open = select(next.moves, filtered.open, Lane{});
        own.Gaussian<Lane, Dim>::set_where(next.starts, adjoint);
        adjoint.set_where(next.moves, grad_next);
        store(rows.grad_links.transition, next.rows,
              grad_link.f);  // Only those of a step that moves are read.
        store(rows.grad_links.offset, next.rows, grad_link.offset);
        store(rows.grad_links.noise, next.rows, grad_link.q);
      }
      own.Gaussian<Lane, Dim>::set_where(!next.moves && !next.starts, zero);
      adjoint.set_where(next.starts, zero);
      own.save(rows.grad_filtered, here);
    }
  }
};

}  // namespace fusegrad::kernels
