#pragma once

#include "kernels/linalg/normal_tail.hpp"
#include "kernels/ops/costs/cost.hpp"

namespace fusegrad::kernels {

/// −log Prob(tᵀx ≤ limit) for x ~ N(m, S), which is −log Φ(z) with z = (limit − tᵀm)/σ and σ² = tᵀS t.
struct Chance {
  static constexpr CostInfo kInfo{.name = "chance",
                                  .summary = "-log of the probability that t'x stays under a limit",
                                  .parameter = "limit"};

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL Evaluation<Lane, Dim> operator()(const Pair<Lane, Dim>& x) const {
    const auto [sigma, z, tail, status] = margin_of(x);
    const auto direction = narrow<Lane>(x.target_mean) / sigma;
    return {.value = tail.minus_log_cdf,
            .grad_mean = tail.hazard * direction,
            .grad_cov = (0.5F * tail.hazard * z) * outer(direction),
            .status = status};
  }

  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_KERNEL Evaluation<Lane, Dim> to_target(const Pair<Lane, Dim>& x) const {
    const auto [sigma, z, tail, status] = margin_of(x);
    const auto direction = narrow<Lane>(x.target_mean) / sigma;
    return {.value = tail.minus_log_cdf,
            .grad_mean = (tail.hazard / sigma) * (narrow<Lane>(x.mean) + z * (x.cov * direction)),
            .grad_cov = x.zero_matrix(),
            .status = status};
  }

  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_KERNEL Lane parameter_gradient(const Pair<Lane, Dim>& x) const {
    const auto margin = margin_of(x);
    return -margin.tail.hazard / margin.sigma;
  }

 private:
  template <class Lane>
  struct Margin {
    Lane sigma;
    Lane z;
    NormalTail<Lane> tail;
    Lane status;
  };

  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE Margin<Lane> margin_of(const Pair<Lane, Dim>& x) {
    const auto normal = narrow<Lane>(x.target_mean);
    const Lane margin = narrow<Lane>(constant<Wide<Lane>>(x.parameter) - dot(x.target_mean, x.mean));
    const Lane variance = dot(normal, x.cov * normal);
    const Mask<Lane> certain = variance == 0 && margin >= 0;
    const Lane sigma = select(certain, constant<Lane>(1), sqrt(variance));
    const Lane z = margin / sigma;
    return {.sigma = sigma,
            .z = z,
            .tail = normal_tail(select(certain, constant<Lane>(kInfinity<Lane>), z)),
            .status = fault_unless<Lane>(!(variance < 0), Status::not_positive_definite)};
  }
};

}  // namespace fusegrad::kernels
