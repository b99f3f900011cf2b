#pragma once

#include <array>

#include "kernels/linalg/variances.hpp"
#include "kernels/patterns/map.hpp"

namespace fusegrad::kernels {

/// The estimate of A x + w, for x ~ N(m, S) and w ~ N(b, Q): A m + b and A S Aᵀ + Q.
struct Transform {
  static constexpr OperationInfo kInfo{.name = "transform"};
  static constexpr KernelTraits kTraits{};
  static constexpr std::array kPorts{takes("mean", Form::mean, kD),
                                     takes("cov", Form::symmetric, kD),
                                     takes("matrix", Form::matrix, kK, kD).or_else(Absent::identity),
                                     takes("offset", Form::mean, kK).or_else(Absent::zero),
                                     takes("noise", Form::symmetric, kK).or_else(Absent::zero),
                                     gives("new_mean", Form::mean, kK),
                                     gives("new_cov", Form::symmetric, kK),
                                     gives("status", Form::status)};

  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL void apply(Item<Transform, Lane, Dim>& x) {
    const auto estimate = gaussian<"mean", "cov">(x);
    const auto a = input<"matrix">(x);
    const auto noise = gaussian<"offset", "noise">(x);

    const auto as = product(a, estimate.cov);
    auto cov = product<SymmetricShape>(as, transposed(a));
    x.require(clamp_variances(cov, variance_bound(a, estimate.cov)));
    set_output<"new_mean">(x, a * estimate.mean + noise.mean);
    set_output<"new_cov">(x, cov + noise.cov);
    if (!x.job.pulls_back) return;

    const auto grad_mean = gradient_at<"new_mean">(x);
    const auto grad_cov = gradient_at<"new_cov">(x);
    set_gradient<"offset">(x, grad_mean);
    set_gradient<"noise">(x, grad_cov);
    if (wants<"mean">(x)) set_gradient<"mean">(x, transposed(a) * grad_mean);
    if (wants<"cov">(x)) set_gradient<"cov">(x, sandwich(transposed(a), grad_cov));
    if (wants<"matrix">(x)) {
      auto grad_a = product(2.0F * grad_cov, as);
      add_outer(grad_a, grad_mean, narrow<Lane>(estimate.mean));
      set_gradient<"matrix">(x, grad_a);
    }
  }
};

}  // namespace fusegrad::kernels
