#pragma once

#include "kernels/linalg/axes.hpp"
#include "kernels/ops/frames/sighting.hpp"

namespace fusegrad::kernels {

/// Takes an estimate out of the frame that a pose describes: (x, y, yaw), or (x, y, z, roll, pitch, yaw).
///
/// The position is rotated and shifted, its rate and acceleration are rotated, and the orientation is
/// composed. With the Jacobians J by the estimate and Jₚ by the pose, the covariance becomes J S Jᵀ + Jₚ Σ
/// Jₚᵀ.
template <class Lane, class Dim, class PoseDim>
class PoseStep {
 public:
  using T = Wide<Lane>;

  /// `pose` has a covariance of 0 unless it is `uncertain`. A step that is not `taken` changes nothing.
  FUSEGRAD_NOINLINE PoseStep(const FrameAxes& axes, const Gaussian<Lane, PoseDim>& pose, bool taken,
                             bool uncertain, const Gaussian<Lane, Dim>& given)
      : axes_(axes),
        pose_(pose),
        given_(given),
        taken_(taken),
        uncertain_(uncertain),
        planar_(pose.mean.dim() == 3),
        shift_(planar_ ? Triple{{0, 1, -1}} : Triple{{0, 1, 2}}),
        turn_(planar_ ? Triple{{-1, -1, 2}} : Triple{{3, 4, 5}}),
        rotation_(part(pose.mean, turn_)),
        mean_(given.mean),
        by_estimate_(placing<Lane>(nullptr, given.cov.dim(), given.cov.dim())),
        by_pose_({given.cov.dim(), pose.cov.dim()}, Lane{}) {
    if (!taken) return;
    for (int level = 0; level < 3; ++level) {
      if (vector(level).exists()) move_vector(level);
    }
    if (axes.angles.exists()) compose_orientation();
  }

  /// Axes that turn together must all be measured, or none of them. A pose of zeros turns nothing.
  [[nodiscard]] FUSEGRAD_NOINLINE Lane status(const Vector<Mask<Lane>, Dim>& measured) const {
    Mask<Lane> whole = all_or_none<Lane>(measured, planar_ ? Triple() : axes_.angles, 3);
    for (int level = 0; level < 3; ++level)
      whole = whole && all_or_none<Lane>(measured, vector(level), planar_ ? 2 : 3);
    const auto pose = narrow<Lane>(pose_.mean);
    const Mask<Lane> idle = dot(pose, pose) + trace(pose_.cov) == Lane{};
    return fault_unless<Lane>(whole || idle, Status::dimension_mismatch);
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Gaussian<Lane, Dim> result() const {
    if (!taken_) return given_;
    Gaussian<Lane, Dim> moved{mean_, sandwich(by_estimate_, given_.cov)};
    if (uncertain_) moved.cov += sandwich(by_pose_, pose_.cov);
    return moved;
  }

  /// Turns the loss's gradients at the result into those at the given estimate, and returns those at the
  /// pose.
  FUSEGRAD_NOINLINE Gaussian<Lane, PoseDim> pull_back(Gaussian<Lane, Dim>& loss) const {
    Slopes slopes(*this, loss.cov);
    Gaussian<Lane, PoseDim> at_pose{{pose_.mean.dim(), T{}}, sandwich(transposed(by_pose_), loss.cov)};
    set_part(at_pose.mean, shift_, part(loss.mean, vector(0)));
    for (int level = 0; level < 3; ++level) {
      if (vector(level).exists()) pull_back_vector(vector(level), loss.mean, slopes);
    }
    if (axes_.angles.exists()) pull_back_orientation(loss.mean, slopes);
    set_part(at_pose.mean, turn_,
             slopes.angles + times(transpose(rotation_.axes), slopes.torque) +
                 pull_back_axes(rotation_.axes, slopes.axes));
    loss.cov = sandwich(transposed(by_estimate_), loss.cov);
    return at_pose;
  }

 private:
  /// A loss's gradients at the Jacobians, and what they add up to at the pose's rotation.
  struct Slopes {
    /// As an aggregate, GCC would clear the matrices' whole capacity.
    FUSEGRAD_KERNEL Slopes(const PoseStep& step, const Symmetric<Lane, Dim>& grad_cov)
        : by_estimate(grad_of_sandwich(grad_cov, step.by_estimate_, step.given_.cov)),
          by_pose(grad_of_sandwich(grad_cov, step.by_pose_, step.pose_.cov)) {}

    Square<Lane, Dim> by_estimate;
    Matrix<Lane, Dim, PoseDim> by_pose;
    Vector3<T> angles{};
    Vector3<T> torque{};
    Matrix3<T> axes{};
  };

  /// The position, rate or acceleration. A planar pose leaves z alone.
  [[nodiscard]] FUSEGRAD_KERNEL Triple vector(int level) const {
    Triple at = axes_.vectors[level];
    if (planar_) at.axis[2] = -1;
    return at;
  }

  [[nodiscard]] FUSEGRAD_KERNEL Vector3<T> rotated(const Triple& at) const {
    return times(rotation_.matrix, part(given_.mean, at));
  }

  FUSEGRAD_NOINLINE void move_vector(int level) {
    const Triple at = vector(level);
    const Vector3<T> v = rotated(at);
    const Matrix3<T>& e = rotation_.axes;
    set_part(mean_, at, level == 0 ? v + part(pose_.mean, shift_) : v);
    set_block(by_estimate_, at, at, rotation_.matrix);
    set_block(by_pose_, at, turn_, {cross(e[0], v), cross(e[1], v), cross(e[2], v)});
    if (level == 0) set_block(by_pose_, at, shift_, identity3<T>());
  }

  FUSEGRAD_NOINLINE void pull_back_vector(const Triple& at, Vector<T, Dim>& grad_mean, Slopes& slopes) const {
    const Vector3<T> v = rotated(at);
    const Matrix3<T> grad_turn = block(slopes.by_pose, at, turn_);
    const Vector3<T> grad_v = part(grad_mean, at) + torque(grad_turn, rotation_.axes);
    set_part(grad_mean, at, times(transpose(rotation_.matrix), grad_v));
    slopes.torque =
        slopes.torque + cross(v, grad_v) + torque(rotation_.matrix, block(slopes.by_estimate, at, at));
    slopes.axes =
        slopes.axes + Matrix3<T>{cross(v, grad_turn[0]), cross(v, grad_turn[1]), cross(v, grad_turn[2])};
  }

  /// The new angles change by E⁻¹ (Eₚ δₚ + Rₚ E₀ δ), where E, Eₚ and E₀ are the axes of the new rotation, the
  /// pose's and the given one.
  FUSEGRAD_NOINLINE void compose_orientation() {
    const Triple& at = axes_.angles;
    if (planar_) {
      set_part(mean_, at, part(mean_, at) + part(pose_.mean, turn_));
      set_block(by_pose_, at, turn_, identity3<T>());
      return;
    }
    const Rotation<T> own(part(given_.mean, at));
    const Vector3<T> angles = angles_of(times(rotation_.matrix, own.matrix));
    const Matrix3<T> to_angles = inverse(Rotation<T>(angles).axes);
    set_part(mean_, at, angles);
    set_block(by_estimate_, at, at, times(to_angles, times(rotation_.matrix, own.axes)));
    set_block(by_pose_, at, turn_, times(to_angles, rotation_.axes));
  }

  FUSEGRAD_NOINLINE void pull_back_orientation(Vector<T, Dim>& grad_mean, Slopes& slopes) const {
    const Triple& at = axes_.angles;
    if (planar_) {
      slopes.angles = part(grad_mean, at);
      return;
    }
    const Matrix3<T> new_axes = Rotation<T>(part(mean_, at)).axes;
    const Matrix3<T> own_axes = times(rotation_.matrix, Rotation<T>(part(given_.mean, at)).axes);
    const Matrix3<T> from_angles = transpose(inverse(new_axes));
    const Matrix3<T> j_t = transpose(block(by_estimate_, at, at));
    const Matrix3<T> j_pose_t = transpose(block(by_pose_, at, turn_));
    const Matrix3<T> grad_own = times(from_angles, block(slopes.by_estimate, at, at));
    const Matrix3<T> grad_pose = times(from_angles, block(slopes.by_pose, at, turn_));
    const Vector3<T> grad_angles =
        part(grad_mean, at) +
        constant<T>(-1) * pull_back_axes(new_axes, times(grad_own, j_t) + times(grad_pose, j_pose_t));
    set_part(grad_mean, at, times(j_t, grad_angles) + pull_back_axes(own_axes, grad_own));
    slopes.angles = times(j_pose_t, grad_angles);
    slopes.torque = slopes.torque + torque(own_axes, grad_own);
    slopes.axes = slopes.axes + grad_pose;
  }

  const FrameAxes& axes_;
  const Gaussian<Lane, PoseDim>& pose_;
  const Gaussian<Lane, Dim>& given_;
  bool taken_;
  bool uncertain_;
  bool planar_;
  Triple shift_;  ///< Among the pose's numbers
  Triple turn_;
  Rotation<T> rotation_;
  Vector<T, Dim> mean_;
  Square<Lane, Dim> by_estimate_;
  Matrix<Lane, Dim, PoseDim> by_pose_;
};

}  // namespace fusegrad::kernels
