#pragma once

#include <array>

#include "kernels/linalg/angles.hpp"
#include "kernels/linalg/variances.hpp"
#include "kernels/ops/frames/correction.hpp"
#include "kernels/ops/frames/frame.hpp"
#include "kernels/ops/frames/lever.hpp"
#include "kernels/ops/frames/pose.hpp"
#include "kernels/patterns/map.hpp"

namespace fusegrad::kernels {

/// An input that has a row for each sender, if `sender` is given.
constexpr Port of_sender(std::string_view name, Form form, Absent absent, auto... extents) {
  return takes(name, form, extents...).or_else(absent).picked_by("sender");
}

/// From a rotation vector and a bias, to that rotation less the bias.
struct UndoBias {
  template <class T>
  FUSEGRAD_NOINLINE Vectors<T, 1> operator()(const Vectors<T, 2>& given) const {
    return {plus(given[0], T(-1) * given[1])};
  }
};

/// A dimension of a kernel that is compiled for messages with no sightings, levers, mounts or poses.
template <class Dim>
concept Frameless = Dim::kHasNoFrames;

/// From a sender's own frame to the common one: its calibration and its correction, a sighting's conversion,
/// the sensor's lever and mount and the platform's pose, in that order. A step f turns (m, S) into (f(m), J S
/// Jᵀ), with J its Jacobian at m.
///
/// Each step calls the next, and pulls back the gradients which that returns. Between the steps, an
/// unmeasured axis has zeros. `log_det` is the sum of log |det J| over the correction and the conversion.
struct ToCommon {
  static constexpr OperationInfo kInfo{.name = "to_common", .takes_sensors = true, .converts = true};
  static constexpr KernelTraits kTraits{};
  static constexpr std::array kPorts{
      takes("mean", Form::mean, kD),
      takes("cov", Form::symmetric, kD),
      takes("time", Form::float64).or_else(Absent::zero),
      takes("sender", Form::index).or_else(Absent::nothing),
      of_sender("bias", Form::mean, Absent::zero, kD),
      of_sender("scale", Form::mean, Absent::identity, kD),
      of_sender("delay", Form::float64, Absent::zero),
      of_sender("mount", Form::mean, Absent::nothing, Extent::mount),
      takes("pose", Form::mean, Extent::pose).or_else(Absent::nothing),
      takes("pose_cov", Form::symmetric, Extent::pose).or_else(Absent::nothing),
      of_sender("correct_params", Form::mean, Absent::nothing, Extent::model),
      of_sender("lever", Form::mean, Absent::nothing, Extent::lever),
      takes("sighting_error", Form::mean, Extent::arm).or_else(Absent::nothing).without_gradient(),
      kDriftPort.without_gradient(),  // These two change no single message, but belong to a calibration.
      kDriftTimePort.without_gradient(),
      gives("new_mean", Form::mean, kK),
      gives("new_cov", Form::symmetric, kK),
      gives("new_time", Form::float64),
      may_give("new_frame", Form::mean, Extent::frame),
      may_give("new_arm", Form::mean, Extent::arm),
      may_give("log_det", Form::number),
      gives("status", Form::status)};

  /// At a fixed size all calls are inlined, so each way round a step would repeat the code of those that
  /// follow. There, models and levers have no place, only small sizes have sightings, and a pose that is
  /// absent is a step not taken.
  template <class Dim>
  static constexpr bool kTakesSightings = !Dim::kFixed || Dim::kCapacity <= 3;

  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL void apply(Item<ToCommon, Lane, Dim>& x) {
    const auto given = gaussian<"mean", "cov", true>(x);
    const auto measured = measured_axes(diagonal(given.cov));
    const auto scale = narrow<Lane>(input<"scale">(x));
    const Vector<Lane, Dim> zeros(scale.dim(), Lane{});
    x.require(fault_unless<Lane>(on_every_axis(zeros < scale), Status::negative_variance));
    const auto factors = outer(on_each_axis([](Lane factor) { return sqrt(max(Lane{}, factor)); }, scale));
    Gaussian<Lane, Dim> calibrated{only_on(measured, given.mean - input<"bias">(x)),
                                   hadamard(factors, only_on(measured, given.cov))};
    const bool turns_bias = !Dim::kFixed && x.job.frame->chart == Chart::vector;
    if (turns_bias) {
      set_part(calibrated.mean, x.job.frame->own_angles,
               on_lanes(UndoBias{}, biased_rotation(x, given.mean, measured))[0]);
      calibrated.mean = only_on(measured, calibrated.mean);
    }
    set_output<"new_time">(x, input<"time">(x) - input<"delay">(x));
    clear_frame<Lane>(array_of<"new_frame">(x), x.rows);

    const Gaussian<Lane, Dim> loss = [&] {
      if constexpr (!Dim::kFixed) {
        if (x.job.models.corrections != nullptr) return correct(x, calibrated, measured);
      }
      if constexpr (Frameless<Dim>) {
        set_output<"log_det">(x, Lane{});
        store_arm(x, {});
        return finish(x, calibrated, measured);
      } else {
        return convert(x, calibrated, measured, Lane{});
      }
    }();
    if (!x.job.pulls_back) return;
    const auto grad_mean = only_on(measured, narrow<Lane>(loss.mean));
    const auto grad_cov = only_on(measured, loss.cov);
    if (turns_bias) {
      pull_back_bias(x, biased_rotation(x, given.mean, measured), only_on(measured, loss.mean));
    } else {
      set_gradient<"mean">(x, grad_mean);
      set_gradient<"bias">(x, -1.0F * grad_mean);
    }
    set_gradient<"cov">(x, hadamard(factors, grad_cov));
    if (wants<"scale">(x)) {
      const auto reciprocals = on_each_axis([](Lane factor) { return 1 / factor; }, scale);
      const Vector<Lane, Dim> ones(scale.dim(), constant<Lane>(1));
      set_gradient<"scale">(x, hadamard(reciprocals, hadamard(grad_cov, calibrated.cov) * ones));
    }
    set_gradient<"time">(x, gradient_at<"new_time">(x));
    set_gradient<"delay">(x, -gradient_at<"new_time">(x));
  }

 private:
  template <class Lane, class Dim>
  using Measured = Vector<Mask<Lane>, Dim>;

  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE Vectors<Wide<Lane>, 2> biased_rotation(Item<ToCommon, Lane, Dim>& x,
                                                                  const Vector<Wide<Lane>, Dim>& mean,
                                                                  const Measured<Lane, Dim>& measured) {
    const Triple& at = x.job.frame->own_angles;
    return {part(only_on(measured, mean), at), part(input<"bias">(x), at)};
  }

  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE void pull_back_bias(Item<ToCommon, Lane, Dim>& x,
                                               const Vectors<Wide<Lane>, 2>& biased,
                                               Vector<Wide<Lane>, Dim> gradient) {
    const Triple& at = x.job.frame->own_angles;
    const auto found = pull_back_on_lanes(UndoBias{}, biased, Vectors<Wide<Lane>, 1>{part(gradient, at)});
    set_part(gradient, at, found[0]);
    set_gradient<"mean">(x, narrow<Lane>(gradient));
    set_part(gradient, at, Vector3<Wide<Lane>>{} - found[1]);
    set_gradient<"bias">(x, -1.0F * narrow<Lane>(gradient));
  }

  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE Gaussian<Lane, Dim> correct(Item<ToCommon, Lane, Dim>& x,
                                                       const Gaussian<Lane, Dim>& given,
                                                       const Measured<Lane, Dim>& measured) {
    const CorrectionStep step(x.job.models, array_of<"sender">(x), array_of<"correct_params">(x), x.rows,
                              x.scratch, given, measured);
    x.require(step.status());
    Lane log_det{};
    if (has<"log_det">(x)) {
      const auto squared = step.squared_jacobian();
      x.require(squared.status());
      log_det = 0.5F * squared.log_det();
    }
    auto loss = convert(x, step.result(), measured, log_det);
    if (x.job.pulls_back)
      x.overflow += step.pull_back(loss, gradient_at<"log_det">(x), gradient_array_of<"correct_params">(x));
    return loss;
  }

  /// A message may measure an axis directly or by a sighting, but not in both ways.
  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE Gaussian<Lane, Dim> convert(Item<ToCommon, Lane, Dim>& x,
                                                       const Gaussian<Lane, Dim>& given,
                                                       const Measured<Lane, Dim>& measured, Lane log_det) {
    const FrameAxes& axes = *x.job.frame;
    if (!kTakesSightings<Dim> || !axes.sighting.exists()) {
      set_output<"log_det">(x, log_det);
      return carry(x, given, measured);
    }
    const Dim common = x.template extent<kK>();
    const Vector<Lane, Dim> ones(measured.dim(), constant<Lane>(1));
    const auto counts = placing<Lane>(axes.place, common, measured.dim()) * only_on(measured, ones);
    const bool elevated = axes.sighting.axis[2] >= 0;
    x.require(fault_unless<Lane>(all_or_none<Lane>(measured, axes.sighting, elevated ? 3 : 2) &&
                                     on_every_axis(counts < Vector<Lane, Dim>(common, constant<Lane>(2))),
                                 Status::dimension_mismatch));
    Vector3<Wide<Lane>> error{};
    for (int i = 0; !Dim::kFixed && has<"sighting_error">(x) && i < (elevated ? 3 : 2); ++i) {
      const Operand& errors = array_of<"sighting_error">(x);
      error[i] = gather<Wide<Lane>>(errors.as<double>() + i, x.rows, errors.stride);
    }
    const SightingStep step(axes, common, given, error);
    const Mask<Lane> sighted = part(measured, axes.sighting)[0];
    if (has<"log_det">(x)) set_output<"log_det">(x, log_det + select(sighted, step.log_det(), Lane{}));
    const auto loss = carry(x, step.result(), Vector<Lane, Dim>(common, Lane{}) < counts);
    return x.job.pulls_back ? step.pull_back(loss, select(sighted, gradient_at<"log_det">(x), Lane{}))
                            : given;
  }

  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL Gaussian<Lane, Dim> carry(Item<ToCommon, Lane, Dim>& x,
                                                   const Gaussian<Lane, Dim>& given,
                                                   const Measured<Lane, Dim>& measured) {
    if constexpr (!Dim::kFixed) {
      if (has<"lever">(x)) return undo_lever(x, given, measured);
    }
    store_arm(x, {});
    return mount(x, given, measured);
  }

  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL void store_arm(Item<ToCommon, Lane, Dim>& x, const Vector3<Wide<Lane>>& arm) {
    for (int i = 0; has<"new_arm">(x) && i < 3; ++i)
      scatter<Wide<Lane>>(array_of<"new_arm">(x).template as<double>() + i, x.rows, arm[i], 3);
  }

  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE Gaussian<Lane, Dim> undo_lever(Item<ToCommon, Lane, Dim>& x,
                                                          const Gaussian<Lane, Dim>& given,
                                                          const Measured<Lane, Dim>& measured) {
    const LeverStep step(*x.job.frame, input<"lever">(x), given, measured);
    x.require(step.status(measured, x.job.passes_arms));
    store_arm(x, step.arm());
    auto moved = step.result();
    moved = {only_on(measured, moved.mean), only_on(measured, moved.cov)};
    auto loss = mount(x, moved, measured);
    if (!x.job.pulls_back) return loss;
    loss = {only_on(measured, loss.mean), only_on(measured, loss.cov)};
    const auto grad_arm = part(widen(gradient_at<"new_arm">(x)), {{0, 1, 2}});
    set_gradient<"lever">(x, narrow<Lane>(step.pull_back(loss, grad_arm)));
    return loss;
  }

  /// Reads a pose, or zeros if it is absent, and copies it to the message's frame.
  template <PortName Name, Extent Size, class Lane, class Dim>
  static FUSEGRAD_KERNEL auto certain_pose(Item<ToCommon, Lane, Dim>& x, FramePart place) {
    auto size = x.template extent<Size>();
    Gaussian<Lane, decltype(size)> pose{{size, Wide<Lane>{}}, {size, Lane{}}};
    if (has<Name>(x)) pose.mean = input<Name>(x);
    store_in_frame<Lane>(array_of<"new_frame">(x), x.rows, place, pose.mean);
    return pose;
  }

  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE Gaussian<Lane, Dim> mount(Item<ToCommon, Lane, Dim>& x,
                                                     const Gaussian<Lane, Dim>& given,
                                                     const Measured<Lane, Dim>& measured) {
    if (!Dim::kFixed && !has<"mount">(x)) return place(x, given, measured);
    const auto pose = certain_pose<"mount", Extent::mount>(x, FramePart::mount);
    const PoseStep step(*x.job.frame, pose, has<"mount">(x), false, given);
    x.require(step.status(measured));
    auto loss = place(x, step.result(), measured);
    if (!x.job.pulls_back || !has<"mount">(x)) return loss;
    set_gradient<"mount">(x, plus_frame(narrow<Lane>(step.pull_back(loss).mean),
                                        gradient_array_of<"new_frame">(x), x.rows, FramePart::mount));
    return loss;
  }

  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE Gaussian<Lane, Dim> place(Item<ToCommon, Lane, Dim>& x,
                                                     const Gaussian<Lane, Dim>& given,
                                                     const Measured<Lane, Dim>& measured) {
    if (!Dim::kFixed && !has<"pose">(x)) return finish(x, given, measured);
    auto pose = certain_pose<"pose", Extent::pose>(x, FramePart::pose);
    if (has<"pose_cov">(x)) pose.cov = gaussian<"pose", "pose_cov">(x).cov;
    const PoseStep step(*x.job.frame, pose, has<"pose">(x), has<"pose_cov">(x), given);
    x.require(step.status(measured));
    auto loss = finish(x, step.result(), measured);
    if (!x.job.pulls_back || !has<"pose">(x)) return loss;
    const auto at_pose = step.pull_back(loss);
    set_gradient<"pose">(x, plus_frame(narrow<Lane>(at_pose.mean), gradient_array_of<"new_frame">(x), x.rows,
                                       FramePart::pose));
    set_gradient<"pose_cov">(x, at_pose.cov);
    return loss;
  }

  /// Writes the results, and returns the loss's gradients at them.
  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE Gaussian<Lane, Dim> finish(Item<ToCommon, Lane, Dim>& x,
                                                      Gaussian<Lane, Dim> result,
                                                      const Measured<Lane, Dim>& measured) {
    if (x.job.screen.is_angle != nullptr)
      result.mean = result.mean - whole_turns(result.mean, x.job.screen.is_angle);
    result.cov = only_on(measured, result.cov);
    const auto variances = diagonal(result.cov);
    x.require(clamp_variances(result.cov, Vector<Lane, Dim>(variances.dim(), sum_of(variances))));
    set_output<"new_mean">(x, only_on(measured, result.mean));
    set_output<"new_cov">(x, result.cov, measured);
    if (!x.job.pulls_back) return result;
    return {widen(only_on(measured, gradient_at<"new_mean">(x))),
            only_on(measured, gradient_at<"new_cov">(x))};
  }
};

}  // namespace fusegrad::kernels
