#pragma once

#include <array>

#include "kernels/linalg/cholesky.hpp"
#include "kernels/linalg/variances.hpp"
#include "kernels/patterns/map.hpp"

namespace fusegrad::kernels {

/// The Kalman update of (m, S) by a measurement z of H x, whose noise has the covariance R.
///
/// With e = z − H m, C = H S Hᵀ + R and the gain K = S Hᵀ C⁻¹, the new mean is m + K e, and the cost is
/// ½ (eᵀC⁻¹e + log det 2πC). The new covariance is P = A S Aᵀ + K R Kᵀ with A = I − K H (Joseph's form),
/// since S − K H S cancels when the measurement is much the more precise. An axis of z with an infinite
/// variance is left out.
///
/// Each step is a function, so that a CUDA thread holds the temporaries of only one at a time.
template <class Lane, class Dim>
struct KalmanStep {
  /// A loss's gradients at the results. `value` holds its gradient at the cost.
  using Loss = Evaluation<Lane, Dim>;

  const Matrix<Lane, Dim, Dim>& h;
  Matrix<Lane, Dim, Dim> gain_t;  ///< Kᵀ, and before that H S
  Cholesky<Lane, Dim> c;
  typename Cholesky<Lane, Dim>::Solution weighted_error;  ///< u = C⁻¹e
  Vector<Wide<Lane>, Dim> mean;
  Symmetric<Lane, Dim> cov;

  /// Each of the two has a `mean` and a `cov`.
  FUSEGRAD_NOINLINE KalmanStep(const auto& prior, const auto& seen, const Matrix<Lane, Dim, Dim>& matrix)
      : h(matrix),
        gain_t(product(h, prior.cov)),
        c(product<SymmetricShape>(gain_t, transposed(h)) + seen.cov),
        weighted_error(
            c.solve(only_on(measured_axes(diagonal(seen.cov)), narrow<Lane>(seen.mean - h * prior.mean)))),
        mean(prior.mean + widen(transposed(gain_t) * weighted_error.x)),
        cov(prior.cov.dim()) {
    c.solve_in_place(gain_t);
    cov = joseph(prior.cov, seen.cov);
  }

  [[nodiscard]] FUSEGRAD_KERNEL Symmetric<Lane, Dim> joseph(const Symmetric<Lane, Dim>& s,
                                                            Symmetric<Lane, Dim> noise) const {
    set_diagonal(noise, only_on(measured_axes(diagonal(noise)), diagonal(noise)));
    auto sum = sandwich(kept(), s);
    sum += sandwich(transposed(gain_t), noise);
    return sum;
  }

  /// A.
  [[nodiscard]] FUSEGRAD_NOINLINE Matrix<Lane, Dim, Dim> kept() const {
    auto a = product(transposed(gain_t), h);
    subtract_from_identity(a);
    return a;
  }

  [[nodiscard]] FUSEGRAD_KERNEL Vector<Lane, Dim> grad_z(const Loss& loss) const {
    return gain_t * loss.grad_mean + loss.value * weighted_error.x;
  }

  /// At C, by way of the cost alone.
  [[nodiscard]] FUSEGRAD_NOINLINE Symmetric<Lane, Dim> grad_c(const Loss& loss) const {
    return (0.5F * loss.value) * (c.inverse() - outer(weighted_error.x));
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Symmetric<Lane, Dim> grad_r(const Loss& loss,
                                                              const Symmetric<Lane, Dim>& at_c) const {
    return sandwich(gain_t, loss.grad_cov) - outer(gain_t * loss.grad_mean, weighted_error.x) + at_c;
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Symmetric<Lane, Dim> grad_s(const Loss& loss,
                                                              const Symmetric<Lane, Dim>& at_c) const {
    const auto a = kept();
    auto sum = sandwich(transposed(a), loss.grad_cov);
    sum += sandwich(transposed(h), at_c);
    sum += outer(transposed(a) * loss.grad_mean, transposed(h) * weighted_error.x);
    return sum;
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Matrix<Lane, Dim, Dim> grad_h(const Loss& loss) const {
    auto sum = product(product(gain_t, loss.grad_cov), cov);
    sum *= constant<Lane>(-2);
    sum += loss.value * gain_t;
    add_outer(sum, weighted_error.x, cov * loss.grad_mean);
    add_outer(sum, -1.0F * grad_z(loss), narrow<Lane>(mean));
    return sum;
  }
};

struct Update {
  static constexpr OperationInfo kInfo{.name = "update"};
  static constexpr KernelTraits kTraits{};
  static constexpr std::array kPorts{takes("mean", Form::mean, kD),
                                     takes("cov", Form::symmetric, kD),
                                     takes("measured_mean", Form::mean, kK),
                                     takes("measured_cov", Form::symmetric, kK),
                                     takes("matrix", Form::matrix, kK, kD).or_else(Absent::identity),
                                     gives("new_mean", Form::mean, kD),
                                     gives("new_cov", Form::symmetric, kD),
                                     gives("cost", Form::number),
                                     gives("status", Form::status)};

  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL void apply(Item<Update, Lane, Dim>& x) {
    const auto prior = gaussian<"mean", "cov">(x);
    const auto seen = gaussian<"measured_mean", "measured_cov", true>(x);
    const auto h = input<"matrix">(x);

    KalmanStep<Lane, Dim> step(prior, seen, h);
    x.require(first_fault(step.c.status(), clamp_variances(step.cov, diagonal(prior.cov))));
    set_output<"new_mean">(x, step.mean);
    set_output<"new_cov">(x, step.cov);
    set_output<"cost">(x, 0.5F * (step.weighted_error.quadratic + step.c.log_volume()));
    if (!x.job.pulls_back) return;

    const Evaluation<Lane, Dim> loss{gradient_at<"cost">(x), gradient_at<"new_mean">(x),
                                     gradient_at<"new_cov">(x), no_fault<Lane>()};
    const auto grad_z = step.grad_z(loss);
    set_gradient<"measured_mean">(x, grad_z);
    if (wants<"measured_cov">(x)) set_gradient<"measured_cov">(x, step.grad_r(loss, step.grad_c(loss)));
    if (wants<"mean">(x)) set_gradient<"mean">(x, loss.grad_mean - transposed(h) * grad_z);
    if (wants<"cov">(x)) set_gradient<"cov">(x, step.grad_s(loss, step.grad_c(loss)));
    if (wants<"matrix">(x)) set_gradient<"matrix">(x, step.grad_h(loss));
  }
};

}  // namespace fusegrad::kernels
