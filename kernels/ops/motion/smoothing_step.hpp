#pragma once

#include "kernels/ops/motion/link.hpp"
#include "kernels/ops/update.hpp"

namespace fusegrad::kernels {

/// One step of the Rauch–Tung–Striebel smoother, from the smoothed state (x̂, P̂) at the next message.
///
/// It is the Kalman update of the filtered state by x̂, as a measurement of F x with the noise Q, plus K P̂ Kᵀ.
/// Every term is then positive, where the textbook's P + K (P̂ − P⁻) Kᵀ cancels.
template <class Lane, class Dim>
class SmoothingStep {
 public:
  using State = Gaussian<Lane, Dim>;

  FUSEGRAD_NOINLINE SmoothingStep(const ScanJob& job, const State& filtered, const Link<Lane, Dim>& link,
                                  const State& next)
      : turn_(job.turns ? &job.state_axes->angles : nullptr),
        filtered_(filtered),
        link_(link),
        next_(next),
        update_(filtered, State{measurement(), definite_noise(filtered, link)}, link.f) {}

  [[nodiscard]] FUSEGRAD_NOINLINE State result() const {
    return {turn_ != nullptr ? settled(update_.mean, filtered_.mean, *turn_) : update_.mean,
            update_.cov + sandwich(transposed(update_.gain_t), next_.cov)};
  }

  struct Gradients {
    State filtered;
    State next;
    Square<Lane, Dim> f;
    Vector<Lane, Dim> offset;
    Symmetric<Lane, Dim> q;
  };

  [[nodiscard]] FUSEGRAD_NOINLINE Gradients pull_back(State adjoint) const {
    if (turn_ == nullptr) return pull_back_update(adjoint);
    const Vector3<Lane> past_update = pull_back_settling(adjoint.mean, update_.mean, filtered_.mean, *turn_);
    Gradients found = pull_back_update(adjoint);
    const Vector3<Lane> at_measurement = part(found.next.mean, *turn_);
    const auto at_ends = pull_back_on_lanes(Difference{}, ends(), Vectors<Lane, 4>{at_measurement}, 6);
    Vector<Lane, Dim> at_prediction(adjoint.mean.dim(), Lane{});
    set_part(at_prediction, *turn_, at_measurement + at_ends[1]);
    set_part(found.next.mean, *turn_, at_ends[0]);
    found.offset += at_prediction;
    add_outer(found.f, at_prediction, filtered_.mean);
    found.filtered.mean += transposed(link_.f) * at_prediction;
    add_to_part(found.filtered.mean, *turn_, past_update);
    return found;
  }

 private:
  /// The next orientation, and the predicted one.
  [[nodiscard]] FUSEGRAD_NOINLINE Vectors<Lane, 3> ends() const {
    return {part(next_.mean, *turn_), part(link_.f * filtered_.mean + link_.offset, *turn_)};
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Vector<Lane, Dim> measurement() const {
    auto mean = next_.mean;
    if (turn_ != nullptr) {
      const auto both = ends();
      set_part(mean, *turn_, both[1] + on_lanes(Difference{}, both)[0]);
    }
    return mean - link_.offset;
  }

  /// The last term reaches the inputs through K = P Fᵀ C⁻¹, by M = K̄ C⁻¹.
  [[nodiscard]] FUSEGRAD_NOINLINE Gradients pull_back_update(const State& adjoint) const {
    const Evaluation<Lane, Dim> loss{no_fault<Lane>(), adjoint.mean, adjoint.cov, no_fault<Lane>()};
    const auto& gain_t = update_.gain_t;
    const auto grad_next = update_.grad_z(loss);
    Gradients found{{adjoint.mean - transposed(update_.h) * grad_next, update_.grad_s(loss)},
                    {grad_next, sandwich(gain_t, adjoint.cov)},
                    update_.grad_h(loss),
                    -1.0F * grad_next,
                    update_.grad_r(loss)};
    auto m_t = product(2.0F * next_.cov, product(gain_t, adjoint.cov));
    found.f += -1.0F * product(product(gain_t, transposed(m_t)), gain_t);
    update_.c.solve_in_place(m_t);
    found.f += product(m_t, update_.cov);
    found.q += -0.5F * plus_transposed(product(gain_t, transposed(m_t)));
    found.filtered.cov +=
        0.5F * plus_transposed(product(transposed(update_.h), product(m_t, update_.kept())));
    return found;
  }

  /// Q, and a little more where the prediction P⁻ is singular. An axis with no variance at all is left out.
  static FUSEGRAD_NOINLINE Symmetric<Lane, Dim> definite_noise(const State& filtered,
                                                               const Link<Lane, Dim>& link) {
    const auto predicted = sandwich(link.f, filtered.cov) + link.q;
    const Mask<Lane> singular = !is_ok(Cholesky(predicted).status());
    auto noise = link.q;
    if (!any(singular)) return noise;
    const auto more = [singular](Lane variance) {
      const Lane part = select(variance > Lane{}, constant<Lane>(kSingularNoise) * variance,
                               constant<Lane>(kInfinity<Lane>));
      return select(singular, part, Lane{});
    };
    add_to_diagonal(noise, on_each_axis(more, diagonal(predicted)));
    return noise;
  }

  static constexpr double kSingularNoise = 1e-12;

  const Triple* turn_;  ///< Null unless the state has a rotation vector
  const State& filtered_;
  const Link<Lane, Dim>& link_;
  const State& next_;
  KalmanStep<Lane, Dim> update_;
};

}  // namespace fusegrad::kernels
