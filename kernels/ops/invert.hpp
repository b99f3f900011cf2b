#pragma once

#include <array>

#include "kernels/linalg/cholesky.hpp"
#include "kernels/linalg/matrix_products.hpp"
#include "kernels/linalg/products.hpp"
#include "kernels/patterns/map.hpp"

namespace fusegrad::kernels {

/// From an estimate (m, S) to its information form (S⁻¹m, S⁻¹), and in the same way back. An unmeasured axis
/// gets zeros.
struct Invert {
  static constexpr OperationInfo kInfo{.name = "invert", .takes_sensors = true};
  static constexpr KernelTraits kTraits{};
  static constexpr std::array kPorts{takes("mean", Form::mean, kD), takes("cov", Form::symmetric, kD),
                                     gives("new_mean", Form::mean, kD), gives("new_cov", Form::symmetric, kD),
                                     gives("status", Form::status)};

  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL void apply(Item<Invert, Lane, Dim>& x) {
    const auto estimate = gaussian<"mean", "cov", true>(x);
    const Cholesky s(estimate.cov);
    const auto solved = s.solve(only_on(measured_axes(s.pivot()), narrow<Lane>(estimate.mean))).x;
    const auto inverse = s.inverse();
    x.require(s.status());
    set_output<"new_mean">(x, widen(solved));
    set_output<"new_cov">(x, inverse);
    if (!x.job.pulls_back) return;

    const auto grad_mean = s.solve(gradient_at<"new_mean">(x)).x;
    set_gradient<"mean">(x, grad_mean);
    if (wants<"cov">(x))
      set_gradient<"cov">(x,
                          -1.0F * (sandwich(inverse, gradient_at<"new_cov">(x)) + outer(grad_mean, solved)));
  }
};

}  // namespace fusegrad::kernels
