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

  FUSEGRAD_NOINLINE SmoothingStep(const State& filtered, const Link<Lane, Dim>& link, const State& next)
      : next_(next),
        update_(filtered, State{next.mean - link.offset, definite_noise(filtered, link)}, link.f) {}

  [[nodiscard]] FUSEGRAD_NOINLINE State result() const {
    return {update_.mean, update_.cov + sandwich(transposed(update_.gain_t), next_.cov)};
  }

  struct Gradients {
    State filtered;
    State next;
    Square<Lane, Dim> f;
    Symmetric<Lane, Dim> q;
  };

  /// The last term reaches the inputs through K = P Fᵀ C⁻¹, by M = K̄ C⁻¹.
  [[nodiscard]] FUSEGRAD_NOINLINE Gradients pull_back(const State& adjoint) const {
    const Evaluation<Lane, Dim> loss{no_fault<Lane>(), adjoint.mean, adjoint.cov, no_fault<Lane>()};
    const auto& gain_t = update_.gain_t;
    const auto grad_next = update_.grad_z(loss);
    Gradients found{{adjoint.mean - transposed(update_.h) * grad_next, update_.grad_s(loss)},
                    {grad_next, sandwich(gain_t, adjoint.cov)},
                    update_.grad_h(loss),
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

 private:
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

  const State& next_;
  KalmanStep<Lane, Dim> update_;
};

}  // namespace fusegrad::kernels
