#pragma once

#include <cmath>

#include "kernels/costs/cost.hpp"

namespace fusegrad::kernels {

/// −log of the t density with ν degrees of freedom and scale C = S + T, at e. It is `nll` with heavy tails:
/// the pull of a far estimate fades.
struct StudentT {
  static constexpr CostInfo kInfo{.name = "student-t",
                                  .summary = "nll with heavy tails, which lets outliers go",
                                  .parameter = "nu",
                                  .default_parameter = 4};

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

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL Evaluation<Lane, Dim> operator()(const Pair<Lane, Dim>& x) const {
    const Cholesky c(x.cov + x.target_cov);
    const auto [pull, q] = c.solve(x.error);
    const Lane nu = constant<Lane>(x.parameter);
    const Lane power = constant<Lane>(x.parameter + x.dim);
    const Lane weight = power / (nu + q);
    return {.value = 0.5F * (power * log1p(q / nu) + c.log_det()) + constant<Lane>(x.offset),
            .grad_mean = weight * pull,
            .grad_cov = 0.5F * (c.inverse() - outer(weight * pull, pull)),
            .status = c.status()};
  }
};

}  // namespace fusegrad::kernels
