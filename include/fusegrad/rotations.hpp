/// Rotations in space, and the two forms in which an estimate holds one. docs/frames.md describes them.
///
///     const auto turn = fusegrad::Rotation::of_quaternion(std::array{0.0, 0.0, 0.6, 0.8});
///     const auto [rx, ry, rz] = turn.as(fusegrad::Rotation::Form::vector);
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace fusegrad {

class Rotation {
 public:
  enum class Form : std::uint8_t {
    angles,  ///< Roll, pitch and yaw, with their own covariance
    vector,  ///< The axis times the angle, with the covariance of a small rotation about the fixed axes
  };

  using Numbers = std::array<double, 3>;
  using Matrix = std::array<double, 9>;  ///< Column by column

  Rotation() = default;
  Rotation(Form form, const Numbers& numbers);
  /// Hamilton's (x, y, z, w), of either sign and any length. If it is all zeros, the rotation is NaN.
  static Rotation of_quaternion(std::span<const double, 4> quaternion);

  /// Straight up or down, the roll is 0.
  [[nodiscard]] Numbers as(Form form) const;
  /// Returns the unit quaternion whose w is 0 or more.
  [[nodiscard]] std::array<double, 4> quaternion() const;
  [[nodiscard]] Matrix matrix() const;

  [[nodiscard]] Rotation inverse() const;
  Rotation operator*(const Rotation& first) const;

  /// The shortest step from `other`, as a rotation vector.
  [[nodiscard]] Numbers minus(const Rotation& other) const {
    return (*this * other.inverse()).as(Form::vector);
  }
  [[nodiscard]] Rotation plus(const Numbers& step) const { return Rotation(Form::vector, step) * *this; }

  /// The small rotations that a change of each of these numbers makes.
  static Matrix steps_at(Form form, const Numbers& numbers);
  /// Turns a gradient at these numbers into that at a small rotation.
  static Numbers torque_of(Form form, const Numbers& numbers, const Numbers& gradient);

 private:
  std::array<double, 4> parts_{0, 0, 0, 1};
};

/// Three of an estimate's axes that are a rotation.
struct Orientation {
  std::array<int, 3> axes;
  Rotation::Form form;

  [[nodiscard]] bool is_vector() const { return form == Rotation::Form::vector; }

  [[nodiscard]] Rotation::Numbers numbers_in(std::span<const double> mean) const {
    return {mean[axes[0]], mean[axes[1]], mean[axes[2]]};
  }
  [[nodiscard]] Rotation in(std::span<const double> mean) const { return {form, numbers_in(mean)}; }

  void put(const Rotation::Numbers& numbers, std::span<double> mean) const {
    for (int i = 0; i < 3; ++i) mean[axes[i]] = numbers[i];
  }

  /// How many of the three axes have a finite variance. With no covariance, all have.
  [[nodiscard]] int count_measured(std::span<const double> mean, std::span<const double> cov) const;

  /// Gives an estimate the other form, in place. The covariance may be empty. Returns false, and changes
  /// nothing, if only some of the three axes are measured.
  [[nodiscard]] bool change_form(std::span<double> mean, std::span<double> cov) const;
};

}  // namespace fusegrad
