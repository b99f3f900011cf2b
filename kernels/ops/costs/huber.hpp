#pragma once

#include "kernels/ops/costs/cost.hpp"

namespace fusegrad::kernels {

/// ½ q up to √q = δ, and δ (√q − ½ δ) beyond, with q = eᵀ(S + T)⁻¹e.
struct Huber {
  static constexpr CostInfo kInfo{.name = "huber",
                                  .summary = "half the squared Mahalanobis distance, linear beyond delta",
                                  .parameter = "delta",
                                  .default_parameter = 2};
  using Mirror = Huber;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL Evaluation<Lane, Dim> operator()(const Pair<Lane, Dim>& x) const {
    const Cholesky c(x.cov + x.target_cov);
    const auto [weighted_error, q] = c.solve(x.error);
    const Lane delta = constant<Lane>(x.parameter);
    const Lane distance = sqrt(q);
    const Mask<Lane> near = distance <= delta;
    const auto grad_mean = select(near, constant<Lane>(1), delta / distance) * weighted_error;
    return {.value = select(near, 0.5F * q, delta * (distance - 0.5F * delta)),
            .grad_mean = grad_mean,
            .grad_cov = -0.5F * outer(grad_mean, weighted_error),
            .status = c.status()};
  }

  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_KERNEL Lane parameter_gradient(const Pair<Lane, Dim>& x) const {
    const Lane distance = sqrt(Cholesky(x.cov + x.target_cov).solve(x.error).quadratic);
    return max(Lane{}, distance - constant<Lane>(x.parameter));
  }
};

}  // namespace fusegrad::kernels
