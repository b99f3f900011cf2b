#pragma once

#include <array>

#include "kernels/linalg/angles.hpp"
#include "kernels/linalg/kinematics.hpp"
#include "kernels/linalg/variances.hpp"
#include "kernels/patterns/map.hpp"

namespace fusegrad::kernels {

/// A whole state moved on from its own time to the time `at`: F m and F S Fᵀ + Q.
struct Predict {
  static constexpr OperationInfo kInfo{.name = "predict", .takes_sensors = true, .takes_motion = true};
  static constexpr KernelTraits kTraits{};
  static constexpr std::array kPorts{
      takes("mean", Form::mean, kD),        takes("cov", Form::symmetric, kD),
      takes("time", Form::float64),         takes("at", Form::float64).picked_by("group"),
      kProcessNoisePort.picked_by("group"), takes("group", Form::index).or_else(Absent::nothing),
      gives("new_mean", Form::mean, kD),    gives("new_cov", Form::symmetric, kD),
      gives("status", Form::status)};

  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL void apply(Item<Predict, Lane, Dim>& x) {
    const auto state = gaussian<"mean", "cov", true>(x);
    const auto time = input<"time">(x);
    const auto gap = input<"at">(x) - time;
    const auto densities = narrow<Lane>(input<"process_noise">(x));
    const Lane slack = narrow<Lane>(x.job.motion.max_age - gap);
    x.require(
        fault_unless<Lane>(on_every_axis(measured_axes(diagonal(state.cov))), Status::dimension_mismatch));
    x.require(fault_unless<Lane>(narrow<Lane>(gap) >= Lane{} && slack >= Lane{}, Status::expired));
    x.require(check_densities(densities));

    const Kinematics motion(x.job.motion, state.cov.dim(), narrow<Lane>(gap), densities);
    const auto f = motion.transition();
    const auto fs = product(f, state.cov);
    auto cov = product<SymmetricShape>(fs, transposed(f));
    x.require(clamp_variances(cov, variance_bound(f, state.cov)));
    auto mean = f * state.mean;
    if (x.job.screen.is_angle != nullptr) mean = mean - whole_turns(mean, x.job.screen.is_angle);
    set_output<"new_mean">(x, mean);
    set_output<"new_cov">(x, cov + motion.noise());
    if (!x.job.pulls_back) return;

    const auto grad_mean = gradient_at<"new_mean">(x);
    const auto grad_cov = gradient_at<"new_cov">(x);
    if (wants<"mean">(x)) set_gradient<"mean">(x, transposed(f) * grad_mean);
    if (wants<"cov">(x)) set_gradient<"cov">(x, sandwich(transposed(f), grad_cov));
    auto grad_f = product(2.0F * grad_cov, fs);
    add_outer(grad_f, grad_mean, narrow<Lane>(state.mean));
    Vector<Lane, Dim> grad_densities(densities.dim(), Lane{});
    const Lane grad_gap = motion.pull_back(grad_f, grad_cov, grad_densities);
    set_gradient<"time">(x, -grad_gap);
    set_gradient<"at">(x, grad_gap);
    set_gradient<"process_noise">(x, grad_densities);
  }
};

}  // namespace fusegrad::kernels
