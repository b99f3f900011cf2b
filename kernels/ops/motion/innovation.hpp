#pragma once

#include "kernels/ops/motion/comparison.hpp"
#include "kernels/ops/motion/softening.hpp"
#include "kernels/ops/motion/track_update.hpp"

namespace fusegrad::kernels {

/// One message against the predicted state of any model: compared at the state's point, with its sender's
/// drift, and perhaps softened. The arguments must outlive it.
template <class Lane, class Dim>
class WholeInnovation {
 public:
  using State = TrackState<Lane, Dim>;

  FUSEGRAD_NOINLINE WholeInnovation(const TrackInputs<Lane, Dim>& inputs, const State& state,
                                    const Step<Lane>& step, const Estimate<Lane, Dim>& seen)
      : job_(inputs.job),
        state_(state),
        step_(step),
        seen_(seen),
        point_(state.point(at_guide())),
        comparison_(inputs, step.rows, point_, seen),
        h_(resized(comparison_.h, seen.mean.dim(), state.mean.dim())),
        message_(whole_message()),
        update_(job_, state, message_, h_, false) {}

  [[nodiscard]] FUSEGRAD_KERNEL const TrackUpdate<Lane, Dim>& update() const { return update_; }
  [[nodiscard]] FUSEGRAD_KERNEL const Cholesky<Lane, Dim>& factors() const { return update_.step().c; }
  [[nodiscard]] FUSEGRAD_KERNEL Lane nis() const { return update_.step().weighted_error.quadratic; }
  [[nodiscard]] FUSEGRAD_KERNEL Mask<Lane> resolves() const { return update_.resolution().resolves; }
  [[nodiscard]] FUSEGRAD_KERNEL Vector<Lane, Dim> tested() const { return update_.tested(); }

  /// Takes the adjoint from after the update to before it, and returns the gradients at the message.
  FUSEGRAD_NOINLINE Gaussian<Lane, Dim> pull_back(State& adjoint, Lane weight,
                                                  const TrackSums<Lane, Dim>& sums) const {
    Vector3<Lane> past_update{};
    if (job_.turns) {
      past_update = pull_back_retraction(adjoint.mean, state_.mean + update_.step().mean, state_.mean,
                                         job_.state_axes->angles);
    }
    auto found = update_.pull_back({weight, adjoint.mean, adjoint.cov, no_fault<Lane>()}, adjoint.flat);
    adjoint.cov = found.cov;
    if (job_.turns) add_to_part(adjoint.mean, job_.state_axes->angles, past_update);
    if (any(step_.excess > Lane{})) pull_back_doubt(found, adjoint);

    Gaussian<Lane, Dim>& at_message = found.message;
    const Dim k = point_.dim();
    if (is_off_the_mean()) {
      const auto against = transposed(h_) * at_message.mean;
      add_outer(found.h, -1.0F * at_message.mean, from_point());
      adjoint.mean = adjoint.mean - against;
      adjoint.add_at_point(at_guide(), resized(against, k));
    }
    if (job_.drift.coefficients != nullptr)
      Drift<Lane, Dim>(job_, step_.rows).pull_back_measure(seen_.cov, found.h, at_message.cov);
    adjoint.add_at_point(at_guide(),
                         comparison_.pull_back(at_message.mean, resized(found.h, height(h_), k), sums));
    return at_message;
  }

 private:
  [[nodiscard]] FUSEGRAD_KERNEL Mask<Lane> at_guide() const { return state_.guided > Lane{}; }
  [[nodiscard]] FUSEGRAD_KERNEL bool is_off_the_mean() const {
    return job_.guesses != nullptr || job_.drift.coefficients != nullptr;
  }
  [[nodiscard]] FUSEGRAD_NOINLINE Vector<Lane, Dim> from_point() const {
    return state_.mean - resized(point_, state_.mean.dim());
  }

  /// C, with zeros for the axes that are not measured.
  [[nodiscard]] FUSEGRAD_NOINLINE Symmetric<Lane, Dim> spread(const Symmetric<Lane, Dim>& noise) const {
    return only_on(measured_axes(diagonal(noise)), sandwich(h_, state_.cov) + noise);
  }

  /// Returns the message as the update takes it, and adds any drift's columns to H.
  FUSEGRAD_NOINLINE Gaussian<Lane, Dim> whole_message() {
    Gaussian<Lane, Dim> message{comparison_.error, seen_.cov};
    if (job_.drift.coefficients != nullptr) Drift<Lane, Dim>(job_, step_.rows).measure(h_, message.cov);
    if (is_off_the_mean()) message.mean = message.mean - h_ * from_point();
    if (any(step_.excess > Lane{})) message.cov = softened(message.cov, spread(message.cov), step_.excess);
    return message;
  }

  FUSEGRAD_NOINLINE void pull_back_doubt(typename TrackUpdate<Lane, Dim>::Gradients& found,
                                         State& adjoint) const {
    const auto more = pull_back_softening(spread(message_.cov) / (1 + step_.excess), step_.excess,
                                          update_.step().weighted_error.x, found.message.cov);
    found.message.mean += more.mean;
    found.message.cov += more.cov;
    found.h += grad_of_sandwich(more.cov, h_, state_.cov);
    adjoint.cov += sandwich(transposed(h_), more.cov);
  }

  const ScanJob& job_;
  const State& state_;
  const Step<Lane>& step_;
  const Estimate<Lane, Dim>& seen_;
  Vector<Lane, Dim> point_;
  Comparison<Lane, Dim> comparison_;
  Square<Lane, Dim> h_;
  Gaussian<Lane, Dim> message_;
  TrackUpdate<Lane, Dim> update_;
};

}  // namespace fusegrad::kernels
