#pragma once

#include "kernels/jobs.hpp"
#include "kernels/linalg/axes.hpp"
#include "kernels/linalg/matrix_products.hpp"

namespace fusegrad::kernels {

/// From an orientation, a lever's position and angles, and the angular velocity ω. It gives the object's
/// orientation, the lever's position s in the message's frame, ω × s, and four blocks of the Jacobian.
struct UndoLever {
  Chart chart;

  template <class T>
  FUSEGRAD_NOINLINE Vectors<T, 15> operator()(const Vectors<T, 4>& given) const {
    const auto& [own, position, angles, spin] = given;
    const Quaternion<T> q = rotation_at(chart, own) * rotation_at(Chart::angles, angles).inverse();
    const Vector3<T> numbers = numbers_of(chart, q);
    const Vector3<T> s = q.turn(position);
    const Matrix3<T> axes = axes_at(chart, own);
    const Matrix3<T> blocks[]{times(inverse(axes_at(chart, numbers)), axes), cross(s, axes),
                              cross(spin, cross(s, axes)), cross(s, identity3<T>())};
    Vectors<T, 15> results{numbers, s, cross(spin, s)};
    for (int k = 0; k < 12; ++k) results[3 + k] = blocks[k / 3][k % 3];
    return results;
  }
};

/// Takes a sensor's pose to that of the object which carries it: message ∘ lever⁻¹. A message with no
/// orientation stays as it is, and leaves the lever's position as its `arm`.
template <class Lane, class Dim>
class LeverStep {
 public:
  using T = Wide<Lane>;

  FUSEGRAD_NOINLINE LeverStep(const FrameAxes& axes, const Vector<T, Dim>& lever,
                              const Gaussian<Lane, Dim>& given, const Vector<Mask<Lane>, Dim>& measured)
      : axes_(axes),
        given_(given),
        pose_(lever.dim()),
        angles_(count_in<Lane>(measured, axes.angles)),
        is_turned_(widen(select(angles_ > Lane{}, constant<Lane>(1), Lane{}))),
        position_(part(lever, pose_.shift)),
        inputs_{part(given.mean, axes.angles), is_turned_ * position_, part(lever, pose_.turn),
                part(given.mean, axes.spin)},
        mean_(given.mean),
        jacobian_(placing<Lane>(nullptr, given.cov.dim(), given.cov.dim())) {
    const auto results = on_lanes(UndoLever{axes.chart}, inputs_);
    set_part(mean_, axes.angles, results[0]);
    for (int level = 0; level < 2; ++level)
      set_part(mean_, axes.vectors[level], part(mean_, axes.vectors[level]) - results[1 + level]);
    for (int k = 0; k < 4; ++k)
      set_block(jacobian_, rows_of(k), columns_of(k), matrix_at(results, 3 + 3 * k));
  }

  /// The orientation must be whole, or a yaw under a planar lever. A velocity needs the rates of those
  /// angles. A lever of zeros accepts any message.
  [[nodiscard]] FUSEGRAD_NOINLINE Lane status(const Vector<Mask<Lane>, Dim>& measured, bool gives_arm) const {
    const auto count = [&](const Triple& at) { return count_in<Lane>(measured, at); };
    Mask<Lane> fits = angles_ == constant<Lane>(3);
    if (pose_.planar && axes_.chart == Chart::angles)
      fits = fits || (angles_ == constant<Lane>(1) && part(measured, axes_.angles)[2]);
    if (gives_arm) fits = fits || angles_ == Lane{};
    const Mask<Lane> has_rates =
        count(axes_.vectors[1]) == Lane{} || (angles_ > Lane{} && count(axes_.spin) >= angles_);
    const Lane reach = narrow<Lane>(dot(position_, position_));
    const Lane turn = narrow<Lane>(dot(inputs_[2], inputs_[2]));
    const Mask<Lane> moves_well = reach == Lane{} || (has_rates && count(axes_.vectors[2]) == Lane{});
    return fault_unless<Lane>((fits && moves_well) || reach + angles_ * turn == Lane{},
                              Status::dimension_mismatch);
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Gaussian<Lane, Dim> result() const {
    return {mean_, sandwich(jacobian_, given_.cov)};
  }

  [[nodiscard]] FUSEGRAD_KERNEL Vector3<T> arm() const { return position_ - inputs_[1]; }

  /// Turns the loss's gradients at the result into those at the given estimate, and returns that at the
  /// lever.
  FUSEGRAD_NOINLINE Vector<T, Dim> pull_back(Gaussian<Lane, Dim>& loss, const Vector3<T>& grad_arm) const {
    const auto grad_jacobian = grad_of_sandwich(loss.cov, jacobian_, given_.cov);
    Vectors<T, 15> at_results{part(loss.mean, axes_.angles)};
    for (int level = 0; level < 2; ++level)
      at_results[1 + level] = Vector3<T>{} - part(loss.mean, axes_.vectors[level]);
    for (int k = 0; k < 12; ++k)
      at_results[3 + k] = block(grad_jacobian, rows_of(k / 3), columns_of(k / 3))[k % 3];
    const auto found = pull_back_on_lanes(UndoLever{axes_.chart}, inputs_, at_results);
    set_part(loss.mean, axes_.angles, found[0]);
    set_part(loss.mean, axes_.spin, part(loss.mean, axes_.spin) + found[3]);
    loss.cov = sandwich(transposed(jacobian_), loss.cov);

    Vector<T, Dim> at_lever(Dim(pose_.planar ? 3 : 6), T{});
    set_part(at_lever, pose_.shift, grad_arm + is_turned_ * (found[1] - grad_arm));
    set_part(at_lever, pose_.turn, found[2]);
    return at_lever;
  }

 private:
  // Where each block of `UndoLever` goes

  [[nodiscard]] FUSEGRAD_KERNEL const Triple& rows_of(int block) const {
    return block == 0 ? axes_.angles : axes_.vectors[block == 1 ? 0 : 1];
  }
  [[nodiscard]] FUSEGRAD_KERNEL const Triple& columns_of(int block) const {
    return block == 3 ? axes_.spin : axes_.angles;
  }

  const FrameAxes& axes_;
  const Gaussian<Lane, Dim>& given_;
  PoseParts pose_;
  Lane angles_;  ///< How many are measured
  T is_turned_;  ///< 1 where any is, and else 0
  Vector3<T> position_;
  Vectors<T, 4> inputs_;
  Vector<T, Dim> mean_;
  Square<Lane, Dim> jacobian_;
};

}  // namespace fusegrad::kernels
