#pragma once

#include "kernels/linalg/axes.hpp"
#include "kernels/ops/frames/sighting.hpp"

namespace fusegrad::kernels {

/// From a pose's angles and a rotation vector, to the rotation vector outside that pose's frame.
struct TurnVector {
  template <class T>
  FUSEGRAD_NOINLINE Vectors<T, 1> operator()(const Vectors<T, 2>& given) const {
    return {log_of(rotation_at(Chart::angles, given[0]) * exp_of(given[1]))};
  }
};

/// Takes an estimate out of the frame that a pose describes: (x, y, yaw), or (x, y, z, roll, pitch, yaw).
///
/// The position is rotated and shifted, every rate and acceleration is rotated, and the orientation is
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
        parts_(pose.mean.dim()),
        rotation_(part(pose.mean, parts_.turn)),
        mean_(given.mean),
        by_estimate_(placing<Lane>(nullptr, given.cov.dim(), given.cov.dim())),
        by_pose_({given.cov.dim(), pose.cov.dim()}, Lane{}) {
    if (!taken) return;
    for (int level = 0; level < kLevels; ++level) {
      if (vector(level).exists()) move_vector(level);
    }
    if (axes.angles.exists()) compose_orientation();
  }

  /// Axes that turn together must all be measured, or none of them. A pose of zeros turns nothing.
  [[nodiscard]] FUSEGRAD_NOINLINE Lane status(const Vector<Mask<Lane>, Dim>& measured) const {
    Mask<Lane> whole =
        all_or_none<Lane>(measured, parts_.planar && !is_vector() ? Triple() : axes_.angles, 3);
    for (int level = 0; level < kLevels; ++level)
      whole = whole && all_or_none<Lane>(measured, vector(level), parts_.planar ? 2 : 3);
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
    Adjoints adjoints(*this, loss.cov);
    Gaussian<Lane, PoseDim> at_pose{{pose_.mean.dim(), T{}}, sandwich(transposed(by_pose_), loss.cov)};
    set_part(at_pose.mean, parts_.shift, part(loss.mean, vector(0)));
    for (int level = 0; level < kLevels; ++level) {
      if (vector(level).exists()) pull_back_vector(vector(level), loss.mean, adjoints);
    }
    if (axes_.angles.exists()) pull_back_orientation(loss.mean, adjoints);
    set_part(at_pose.mean, parts_.turn,
             adjoints.angles + times(transpose(rotation_.axes), adjoints.torque) +
                 pull_back_axes(rotation_.axes, adjoints.axes));
    loss.cov = sandwich(transposed(by_estimate_), loss.cov);
    return at_pose;
  }

 private:
  /// At a fixed size there are no rotation vectors, and no rates of orientations.
  static constexpr int kLevels = Dim::kFixed ? FrameAxes::kSpin : 5;

  [[nodiscard]] FUSEGRAD_KERNEL bool is_vector() const {
    return !Dim::kFixed && axes_.chart == Chart::vector;
  }

  [[nodiscard]] FUSEGRAD_KERNEL Vectors<T, 2> turn_inputs() const {
    return {part(pose_.mean, parts_.turn), part(given_.mean, axes_.angles)};
  }

  /// A loss's gradients at the Jacobians, and what they add up to at the pose's rotation.
  struct Adjoints {
    /// As an aggregate, GCC would clear the matrices' whole capacity.
    FUSEGRAD_KERNEL Adjoints(const PoseStep& step, const Symmetric<Lane, Dim>& grad_cov)
        : by_estimate(grad_of_sandwich(grad_cov, step.by_estimate_, step.given_.cov)),
          by_pose(grad_of_sandwich(grad_cov, step.by_pose_, step.pose_.cov)) {}

    Square<Lane, Dim> by_estimate;
    Matrix<Lane, Dim, PoseDim> by_pose;
    Vector3<T> angles{};
    Vector3<T> torque{};
    Matrix3<T> axes{};
  };

  /// The position, or a rate or an acceleration. A planar pose leaves z alone.
  [[nodiscard]] FUSEGRAD_KERNEL Triple vector(int level) const {
    Triple at = axes_.vectors[level];
    if (parts_.planar) at.axis[2] = -1;
    return at;
  }

  [[nodiscard]] FUSEGRAD_KERNEL Vector3<T> rotated(const Triple& at) const {
    return times(rotation_.matrix, part(given_.mean, at));
  }

  FUSEGRAD_NOINLINE void move_vector(int level) {
    const Triple at = vector(level);
    const Vector3<T> v = rotated(at);
    const Matrix3<T>& e = rotation_.axes;
    set_part(mean_, at, level == 0 ? v + part(pose_.mean, parts_.shift) : v);
    set_block(by_estimate_, at, at, rotation_.matrix);
    set_block(by_pose_, at, parts_.turn, {cross(e[0], v), cross(e[1], v), cross(e[2], v)});
    if (level == 0) set_block(by_pose_, at, parts_.shift, identity3<T>());
  }

  FUSEGRAD_NOINLINE void pull_back_vector(const Triple& at, Vector<T, Dim>& grad_mean,
                                          Adjoints& adjoints) const {
    const Vector3<T> v = rotated(at);
    const Matrix3<T> grad_turn = block(adjoints.by_pose, at, parts_.turn);
    const Vector3<T> grad_v = part(grad_mean, at) + torque(grad_turn, rotation_.axes);
    set_part(grad_mean, at, times(transpose(rotation_.matrix), grad_v));
    adjoints.torque =
        adjoints.torque + cross(v, grad_v) + torque(rotation_.matrix, block(adjoints.by_estimate, at, at));
    adjoints.axes =
        adjoints.axes + Matrix3<T>{cross(v, grad_turn[0]), cross(v, grad_turn[1]), cross(v, grad_turn[2])};
  }

  /// The new angles change by E⁻¹ (Eₚ δₚ + Rₚ E₀ δ), where E, Eₚ and E₀ are the axes of the new rotation, the
  /// pose's and the given one.
  FUSEGRAD_NOINLINE void compose_orientation() {
    const Triple& at = axes_.angles;
    if (is_vector()) {
      set_part(mean_, at, on_lanes(TurnVector{}, turn_inputs())[0]);
      set_block(by_estimate_, at, at, rotation_.matrix);
      set_block(by_pose_, at, parts_.turn, rotation_.axes);
      return;
    }
    if (parts_.planar) {
      set_part(mean_, at, part(mean_, at) + part(pose_.mean, parts_.turn));
      set_block(by_pose_, at, parts_.turn, identity3<T>());
      return;
    }
    const Rotation<T> own(part(given_.mean, at));
    const Vector3<T> angles = angles_of(times(rotation_.matrix, own.matrix));
    const Matrix3<T> to_angles = inverse(Rotation<T>(angles).axes);
    set_part(mean_, at, angles);
    set_block(by_estimate_, at, at, times(to_angles, times(rotation_.matrix, own.axes)));
    set_block(by_pose_, at, parts_.turn, times(to_angles, rotation_.axes));
  }

  FUSEGRAD_NOINLINE void pull_back_orientation(Vector<T, Dim>& grad_mean, Adjoints& adjoints) const {
    const Triple& at = axes_.angles;
    if (is_vector()) {
      const auto found = pull_back_on_lanes(TurnVector{}, turn_inputs(), Vectors<T, 1>{part(grad_mean, at)});
      set_part(grad_mean, at, found[1]);
      adjoints.angles = found[0];
      adjoints.torque = adjoints.torque + torque(rotation_.matrix, block(adjoints.by_estimate, at, at));
      adjoints.axes = adjoints.axes + block(adjoints.by_pose, at, parts_.turn);
      return;
    }
    if (parts_.planar) {
      adjoints.angles = part(grad_mean, at);
      return;
    }
    const Matrix3<T> new_axes = Rotation<T>(part(mean_, at)).axes;
    const Matrix3<T> own_axes = times(rotation_.matrix, Rotation<T>(part(given_.mean, at)).axes);
    const Matrix3<T> from_angles = transpose(inverse(new_axes));
    const Matrix3<T> j_t = transpose(block(by_estimate_, at, at));
    const Matrix3<T> j_pose_t = transpose(block(by_pose_, at, parts_.turn));
    const Matrix3<T> grad_own = times(from_angles, block(adjoints.by_estimate, at, at));
    const Matrix3<T> grad_pose = times(from_angles, block(adjoints.by_pose, at, parts_.turn));
    const Vector3<T> grad_angles =
        part(grad_mean, at) +
        constant<T>(-1) * pull_back_axes(new_axes, times(grad_own, j_t) + times(grad_pose, j_pose_t));
    set_part(grad_mean, at, times(j_t, grad_angles) + pull_back_axes(own_axes, grad_own));
    adjoints.angles = times(j_pose_t, grad_angles);
    adjoints.torque = adjoints.torque + torque(own_axes, grad_own);
    adjoints.axes = adjoints.axes + grad_pose;
  }

  const FrameAxes& axes_;
  const Gaussian<Lane, PoseDim>& pose_;
  const Gaussian<Lane, Dim>& given_;
  bool taken_;
  bool uncertain_;
  PoseParts parts_;
  Rotation<T> rotation_;
  Vector<T, Dim> mean_;
  Square<Lane, Dim> by_estimate_;
  Matrix<Lane, Dim, PoseDim> by_pose_;
};

}  // namespace fusegrad::kernels
