#pragma once

#include <cmath>

#include "kernels/ops/costs/cost.hpp"

namespace fusegrad::kernels {

/// −log of the t density with ν degrees of freedom and scale C = S + T, at e. It is `nll` with heavy tails:
/// the influence of a far estimate fades.
struct StudentT {
  static constexpr CostInfo kInfo{.name = "student-t",
                                  .summary = "nll with heavy tails, which lets outliers go",
                                  .parameter = "nu",
                                  .default_parameter = 4};
  using Mirror = StudentT;

  /// log Γ(ν/2) − log Γ((ν + d)/2) + (d/2) log νπ. For a large ν those terms cancel, so the ratio of gammas
  /// is taken in whole steps, and an odd d's half step by its series.
  static double offset(double nu, int dim) {
    const long double x = nu / 2.0L;
    long double log_ratio = 0;  // log [Γ(x + d/2) / (Γ(x) x^(d/2))]
    if (dim % 2 == 1) {
      log_ratio = x < 500 ? std::log(std::tgamma(x + 0.5L) / std::tgamma(x) / std::sqrt(x))
                          : -1 / (8 * x) + 1 / (192 * x * x * x);
    }
    for (int step = dim % 2; step < dim; step += 2) log_ratio += std::log1p(step / (2 * x));
    return static_cast<double>(dim * kLog2Pi / 2 - log_ratio);
  }

  /// The half step's derivative is ψ(x + ½) − ψ(x) − 1/(2x). Its recurrence goes up to where its series
  /// holds.
  static double offset_gradient(double nu, int dim) {
    const double x = nu / 2;
    double derivative = 0;  // ∂`log_ratio`/∂x
    if (dim % 2 == 1) {
      const int steps = x < 500 ? 500 : 0;
      const double far = (x + steps) * (x + steps);
      derivative = (1.0 / 8 - (1.0 / 64 - 1 / (128 * far)) / far) / far;
      for (int k = steps - 1; k >= 0; --k) derivative += 0.25 / ((x + k) * (x + k + 0.5) * (x + k + 1));
    }
    for (int step = dim % 2; step < dim; step += 2) derivative -= step / (x * (nu + step));
    return -derivative / 2;
  }

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL Evaluation<Lane, Dim> operator()(const Pair<Lane, Dim>& x) const {
    const Cholesky c(x.cov + x.target_cov);
    const auto [weighted_error, q] = c.solve(x.error);
    const Lane nu = constant<Lane>(x.parameter);
    const Lane power = constant<Lane>(x.parameter + x.dim);
    const Lane weight = power / (nu + q);
    return {.value = 0.5F * (power * log1p(q / nu) + c.log_det()) + constant<Lane>(x.offset),
            .grad_mean = weight * weighted_error,
            .grad_cov = x.wants_cov ? 0.5F * (c.inverse() - outer(weight * weighted_error, weighted_error))
                                    : x.zero_matrix(),
            .status = c.status()};
  }

  /// Without that of the offset.
  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_KERNEL Lane parameter_gradient(const Pair<Lane, Dim>& x) const {
    const Lane q = Cholesky(x.cov + x.target_cov).solve(x.error).quadratic;
    const Lane nu = constant<Lane>(x.parameter);
    return 0.5F * (log1p(q / nu) - constant<Lane>(1 + x.dim / x.parameter) * (q / (nu + q)));
  }
};

}  // namespace fusegrad::kernels
