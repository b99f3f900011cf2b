#pragma once

#include <array>

#include "kernels/linalg/angles.hpp"
#include "kernels/linalg/kinematics.hpp"
#include "kernels/linalg/variances.hpp"
#include "kernels/ops/motion/turning.hpp"
#include "kernels/patterns/map.hpp"
#include "kernels/tape/model.hpp"

namespace fusegrad::kernels {

/// A whole state moved on from its own time to the time `at`: F m and F S Fᵀ + Q. Under a model f, the mean
/// is f(m), and F its Jacobian.
struct Predict {
  static constexpr OperationInfo kInfo{.name = "predict", .takes_sensors = true, .takes_motion = true};
  static constexpr KernelTraits kTraits{};
  static constexpr std::array kPorts{takes("mean", Form::mean, kD),
                                     takes("cov", Form::symmetric, kD),
                                     takes("time", Form::float64),
                                     takes("at", Form::float64).picked_by("group"),
                                     kProcessNoisePort.picked_by("group"),
                                     kMotionParamsPort.picked_by("group"),
                                     takes("group", Form::index).or_else(Absent::nothing),
                                     gives("new_mean", Form::mean, kD),
                                     gives("new_cov", Form::symmetric, kD),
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
    const bool has_model = x.job.models.motion != nullptr;
    auto [mean, f] =
        has_model ? model_at(x, gap).forward(state.mean) : moved(motion.transition(), state.mean);
    if (x.job.frame != nullptr) Turning<Lane, Dim>(*x.job.frame, state.mean, gap).apply(mean, f);
    x.require(fault_if_nan(nan_unless_finite(f)));
    const auto fs = product(f, state.cov);
    auto cov = product<SymmetricShape>(fs, transposed(f));
    x.require(clamp_variances(cov, variance_bound(f, state.cov)));
    if (x.job.screen.is_angle != nullptr) mean = mean - whole_turns(mean, x.job.screen.is_angle);
    set_output<"new_mean">(x, mean);
    set_output<"new_cov">(x, cov + motion.noise());
    if (!x.job.pulls_back) return;

    const auto grad_mean = gradient_at<"new_mean">(x);
    const auto grad_cov = gradient_at<"new_cov">(x);
    if (wants<"cov">(x)) set_gradient<"cov">(x, sandwich(transposed(f), grad_cov));
    auto grad_f = product(2.0F * grad_cov, fs);
    Lane grad_gap{};
    if (has_model) {
      const auto model = model_at(x, gap);
      set_gradient<"mean">(x, model.backward(state.mean, grad_mean, grad_f));
      x.overflow += model.store_grad_parameters(gradient_array_of<"motion_params">(x), x.rows);
      grad_gap = model.grad_extra(0);
    } else if (x.job.frame != nullptr) {
      const Triple& at = x.job.frame->angles;
      auto plain = widen(grad_mean);
      set_part(plain, at, {});
      auto at_mean = transposed(f) * plain;
      const Turning<Lane, Dim> turning(*x.job.frame, state.mean, gap);
      grad_gap = narrow<Lane>(turning.pull_back(part(widen(grad_mean), at), grad_f, at_mean));
      set_gradient<"mean">(x, narrow<Lane>(at_mean));
      add_outer(grad_f, narrow<Lane>(plain), narrow<Lane>(state.mean));
    } else {
      if (wants<"mean">(x)) set_gradient<"mean">(x, transposed(f) * grad_mean);
      add_outer(grad_f, grad_mean, narrow<Lane>(state.mean));
    }
    Vector<Lane, Dim> grad_densities(densities.dim(), Lane{});
    grad_gap += motion.pull_back(grad_f, grad_cov, grad_densities);
    set_gradient<"time">(x, -grad_gap);
    set_gradient<"at">(x, grad_gap);
    set_gradient<"process_noise">(x, grad_densities);
  }

 private:
  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL Linearised<Lane, Dim> moved(const Square<Lane, Dim>& f,
                                                     const Vector<Wide<Lane>, Dim>& mean) {
    return {f * mean, f};
  }

  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE ModelRun<Lane, Dim> model_at(const Item<Predict, Lane, Dim>& x, Wide<Lane> gap) {
    const ModelRun<Lane, Dim> run(*x.job.models.motion, x.scratch, is_ok(Lane{}));
    run.set_extra(0, gap);
    run.load_parameters(array_of<"motion_params">(x), x.rows);
    return run;
  }
};

}  // namespace fusegrad::kernels
