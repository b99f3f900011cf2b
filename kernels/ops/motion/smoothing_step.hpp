#pragma once

#include "kernels/ops/motion/link.hpp"
#include "kernels/ops/motion/track_update.hpp"

namespace fusegrad::kernels {

/// One step of the Rauch–Tung–Striebel smoother, from the smoothed state (x̂, P̂) at the next message.
///
/// The step is the Kalman update of the filtered state by x̂, as a measurement of F x with the noise Q, plus
/// K P̂ Kᵀ. Every term is then positive, where the textbook's P + K (P̂ − P⁻) Kᵀ cancels. The arguments must
/// outlive it.
template <class Lane, class Dim>
class SmoothingStep {
 public:
  using State = TrackState<Lane, Dim>;

  FUSEGRAD_NOINLINE SmoothingStep(const ScanJob& job, const State& filtered, const Line<Lane, Dim>& link,
                                  const State& next)
      : turn_(job.turns ? &job.state_axes->angles : nullptr),
        filtered_(filtered),
        link_(link),
        next_(next),
        message_{error(), link.q},
        update_(job, filtered, message_, link.f, true) {}

  /// In these lanes, makes `state` the smoothed one. It may be the next state itself.
  FUSEGRAD_NOINLINE void give(Mask<Lane> lanes, State& state) const {
    const auto& step = update_.step();
    const auto mean = filtered_.mean + step.mean;
    state.mean = select(lanes, turn_ != nullptr ? retracted(mean, filtered_.mean, *turn_) : mean, state.mean);
    state.cov = select(lanes, step.cov + sandwich(transposed(step.gain_t), next_.cov), state.cov);
    if (!any(filtered_.open > Lane{})) return;
    const auto& resolution = update_.resolution();
    state.flat = select(lanes, resolution.rest + cancelling_product(resolution.gain, next_.flat), state.flat);
    state.open = nonzero_rows(state.flat);
  }

  /// From a loss's gradients at the smoothed state to those at the filtered one and at the next. Returns
  /// those at the link.
  [[nodiscard]] FUSEGRAD_NOINLINE Line<Lane, Dim> pull_back(State& adjoint,
                                                            Gaussian<Lane, Dim>& grad_next) const {
    const auto& step = update_.step();
    Vector3<Lane> past_update{};
    if (turn_ != nullptr)
      past_update = pull_back_retraction(adjoint.mean, filtered_.mean + step.mean, filtered_.mean, *turn_);
    const auto grad_gain_t = product(2.0F * next_.cov, product(step.gain_t, adjoint.cov));
    const auto found = update_.pull_back({no_fault<Lane>(), adjoint.mean, adjoint.cov, no_fault<Lane>()},
                                         adjoint.flat, &grad_gain_t);
    grad_next = {found.message.mean, sandwich(step.gain_t, adjoint.cov)};
    Line<Lane, Dim> grad_link{found.h, -1.0F * found.message.mean, found.message.cov};
    if (turn_ != nullptr) {
      const auto at_ends =
          pull_back_on_lanes(Difference{}, ends(), Vectors<Lane, 4>{part(found.message.mean, *turn_)}, 6);
      set_part(grad_next.mean, *turn_, at_ends[0]);
      set_part(grad_link.offset, *turn_, at_ends[1]);
      add_to_part(adjoint.mean, *turn_, past_update);
    }
    add_outer(grad_link.f, grad_link.offset, filtered_.mean);
    adjoint.mean += transposed(link_.f) * grad_link.offset;
    adjoint.cov = found.cov;
    return grad_link;
  }

 private:
  [[nodiscard]] FUSEGRAD_NOINLINE Vector<Lane, Dim> predicted() const {
    return link_.f * filtered_.mean + link_.offset;
  }

  /// The next orientation, and the predicted one.
  [[nodiscard]] FUSEGRAD_NOINLINE Vectors<Lane, 3> ends() const {
    return {part(next_.mean, *turn_), part(predicted(), *turn_)};
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Vector<Lane, Dim> error() const {
    auto difference = next_.mean - predicted();
    if (turn_ != nullptr) set_part(difference, *turn_, on_lanes(Difference{}, ends())[0]);
    return difference;
  }

  const Triple* turn_;  ///< Null unless the state has a rotation vector
  const State& filtered_;
  const Line<Lane, Dim>& link_;
  const State& next_;
  Gaussian<Lane, Dim> message_;
  TrackUpdate<Lane, Dim> update_;
};

}  // namespace fusegrad::kernels
