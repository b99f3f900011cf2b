#pragma once

#include "kernels/linalg/cholesky.hpp"
#include "kernels/linalg/space.hpp"
#include "kernels/tape/model.hpp"

namespace fusegrad::kernels {

/// Applies each sender's own model f to its messages, which become (f(m), J S Jᵀ). An axis that is not
/// measured stays as it is, and one that is must not depend on it.
template <class Lane, class Dim>
class CorrectionStep {
 public:
  using Run = ModelRun<Lane, Dim>;

  FUSEGRAD_NOINLINE CorrectionStep(const Models& models, const Operand& sender, const Operand& parameters,
                                   const Rows<Lane>& rows, Lane* scratch, const Gaussian<Lane, Dim>& given,
                                   const Vector<Mask<Lane>, Dim>& measured)
      : models_(models),
        parameters_(parameters),
        rows_(rows),
        scratch_(scratch),
        given_(given),
        measured_(measured),
        f_{given.mean, placing<Lane>(nullptr, measured.dim(), measured.dim())} {
    for (int lane = 0; models.correction_of != nullptr && lane < kWidth<Lane>; ++lane) {
      const Index own = sender.as<Index>()[rows[lane] * sender.stride];
      Lanes<Lane>::set(model_, lane,
                       static_cast<RealOf<Lane>>(own < models.senders ? models.correction_of[own] : -1));
    }
    each_model([&](const Run& run, Mask<Lane> lanes) {
      const auto own = run.forward(given.mean);
      const auto axes = both(measured, Vector<Mask<Lane>, Dim>(measured.dim(), lanes));
      f_.value = select(axes, own.value, f_.value);
      f_.jacobian = select_rows(axes, own.jacobian, f_.jacobian);
      lacks_an_axis_ = lacks_an_axis_ || (lanes && run.lacks_an_axis(measured));
    });
  }

  [[nodiscard]] FUSEGRAD_KERNEL Lane status() const {
    return first_fault(
        fault_unless<Lane>(!lacks_an_axis_, Status::dimension_mismatch),
        fault_if_nan(narrow<Lane>(nan_unless_finite(f_.value)) + nan_unless_finite(f_.jacobian)));
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Gaussian<Lane, Dim> result() const {
    return {f_.value, sandwich(f_.jacobian, given_.cov)};
  }

  /// Returns the factors of J Jᵀ, whose determinant is the square of J's.
  [[nodiscard]] FUSEGRAD_NOINLINE Cholesky<Lane, Dim> squared_jacobian() const {
    return Cholesky<Lane, Dim>(sandwich(f_.jacobian, identity<Lane>(measured_.dim())));
  }

  /// Turns the loss's gradients at the result into those at the given estimate, and stores those at the
  /// parameters. Returns a sum of `nan_unless_finite` of those.
  FUSEGRAD_NOINLINE Lane pull_back(Gaussian<Lane, Dim>& loss, Lane grad_log_det,
                                   const Operand& grad_parameters) const {
    auto grad_jacobian = grad_of_sandwich(loss.cov, f_.jacobian, given_.cov);
    if (any(grad_log_det != Lane{})) {
      auto inverse_t = f_.jacobian;
      squared_jacobian().solve_in_place(inverse_t);
      grad_jacobian = select(grad_log_det != Lane{}, grad_jacobian + grad_log_det * inverse_t, grad_jacobian);
    }
    grad_jacobian = select_rows(measured_, grad_jacobian, Square<Lane, Dim>(measured_.dim(), Lane{}));
    const auto grad_value = only_on(measured_, narrow<Lane>(loss.mean));
    for (int k = 0; grad_parameters.data != nullptr && k < models_.corrections->parameters; ++k)
      scatter(grad_parameters.as<RealOf<Lane>>() + k, rows_, Lane{}, grad_parameters.stride);
    Lane overflow{};
    each_model([&](const Run& run, Mask<Lane> lanes) {
      loss.mean = select(lanes, widen(run.backward(given_.mean, grad_value, grad_jacobian)), loss.mean);
      overflow += run.store_grad_parameters(grad_parameters, rows_);
    });
    loss.cov = sandwich(transposed(f_.jacobian), loss.cov);
    return overflow;
  }

 private:
  /// Calls `action(run, lanes)` for each model that some lanes have.
  template <class Action>
  FUSEGRAD_KERNEL void each_model(const Action& action) const {
    Lane waiting = model_;
    for (int lane = 0; lane < kWidth<Lane>; ++lane) {
      const RealOf<Lane> number = Lanes<Lane>::get(waiting, lane);
      if (number < 0) continue;
      const Mask<Lane> lanes = waiting == constant<Lane>(number);
      const Run run(models_.corrections[static_cast<int>(number)], scratch_, lanes);
      run.load_parameters(parameters_, rows_);
      action(run, lanes);
      waiting = select(lanes, constant<Lane>(-1), waiting);
    }
  }

  const Models& models_;
  const Operand& parameters_;
  const Rows<Lane>& rows_;
  Lane* scratch_;
  const Gaussian<Lane, Dim>& given_;
  const Vector<Mask<Lane>, Dim>& measured_;
  Lane model_{};
  Mask<Lane> lacks_an_axis_{};
  Linearised<Lane, Dim> f_;
};

}  // namespace fusegrad::kernels
