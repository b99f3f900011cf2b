/// Rotations in space: the three numbers that stand for one, and its plus and minus.
///
/// A small rotation is always about the fixed axes, so it multiplies from the left. `Rotation` and
/// `angles_of` work on lanes. The rest take one scalar at a time, which may be a `Dual`.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/linalg/dual.hpp"

namespace fusegrad::kernels {

/// At a pitch of 90°, roll and yaw turn about one axis. Their axes are kept so far apart, so that a
/// covariance or a gradient can go from the angles to a rotation and back.
inline constexpr double kLeastLevel = 0x1p-15;

template <class T>
FUSEGRAD_KERNEL T off_vertical(T cosine) {
  if constexpr (kIsDual<T>) {
    return {off_vertical(cosine.value), cosine.derivative};
  } else {
    return map_lanes(cosine, [](double own) { return std::copysign(max(abs(own), kLeastLevel), own); });
  }
}

/// The rotation Rz(yaw) Ry(pitch) Rx(roll).
template <class T>
struct Rotation {
  Matrix3<T> matrix;
  /// The axes about which roll, pitch and yaw turn it. A change δ of the angles is the small rotation E δ.
  Matrix3<T> axes;

  FUSEGRAD_PRIMITIVE explicit Rotation(const Vector3<T>& angles) {
    const auto [cr, sr] = direction_of(angles[0]);
    const auto [cp, sp] = direction_of(angles[1]);
    const auto [cy, sy] = direction_of(angles[2]);
    const T zero{};
    const T level = off_vertical(cp);
    axes = {{{cy * level, sy * level, zero - sp}, {zero - sy, cy, zero}, {zero, zero, constant<T>(1)}}};
    const Vector3<T> up{cy * sp, sy * sp, cp};
    matrix = {{{cy * cp, sy * cp, zero - sp}, cr * axes[1] + sr * up, cr * up + (zero - sr) * axes[1]}};
  }
};

/// From a loss's gradient at a rotation's `axes`, in any frame, to that at its angles. Pitch turns the roll
/// axis, and yaw turns both.
template <class T>
FUSEGRAD_PRIMITIVE Vector3<T> pull_back_axes(const Matrix3<T>& axes, const Matrix3<T>& grad_axes) {
  const Vector3<T> on_roll = cross(axes[0], grad_axes[0]);
  return {T{}, dot(axes[1], on_roll), dot(axes[2], on_roll + cross(axes[1], grad_axes[1]))};
}

/// Below this cosine of the pitch, a roll is mostly rounding, and counts as 0.
inline constexpr double kVertical = 1e-12;

/// Roll, pitch and yaw.
template <class T>
FUSEGRAD_PRIMITIVE Vector3<T> angles_of(const Matrix3<T>& rotation) {
  Vector3<T> angles{};
  for (int lane = 0; lane < kWidth<T>; ++lane) {
    const auto at = [&](int i, int j) -> double { return Lanes<T>::get(rotation[j][i], lane); };
    // The yaw is that of what is left once the roll is undone, so the two agree however steep the pitch is.
    const double level = std::hypot(at(2, 1), at(2, 2));
    const double sine = level > kVertical ? at(2, 1) : 0;
    const double cosine = level > kVertical ? at(2, 2) : 1;
    Lanes<T>::set(angles[0], lane, std::atan2(sine, cosine));
    Lanes<T>::set(angles[1], lane, std::atan2(-at(2, 0), level));
    Lanes<T>::set(angles[2], lane,
                  std::atan2(sine * at(0, 2) - cosine * at(0, 1), cosine * at(1, 1) - sine * at(1, 2)));
  }
  return angles;
}

/// Hamilton's, of length 1.
template <class T>
struct Quaternion {
  T w;
  Vector3<T> v;

  friend FUSEGRAD_NOINLINE Quaternion operator*(const Quaternion& a, const Quaternion& b) {
    return {a.w * b.w - dot(a.v, b.v), a.w * b.v + b.w * a.v + cross(a.v, b.v)};
  }

  [[nodiscard]] FUSEGRAD_KERNEL Quaternion inverse() const { return {w, T(-1) * v}; }

  [[nodiscard]] FUSEGRAD_NOINLINE Vector3<T> turn(const Vector3<T>& x) const {
    const Vector3<T> twice = T(2) * cross(v, x);
    return x + w * twice + cross(v, twice);
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Matrix3<T> matrix() const {
    const Matrix3<T> unit = identity3<T>();
    return {turn(unit[0]), turn(unit[1]), turn(unit[2])};
  }
};

/// Below this square of an angle, two terms of a series are exact.
inline constexpr double kTinySquare = 1e-8;

/// The rotation about a vector, by its length.
template <class T>
FUSEGRAD_NOINLINE Quaternion<T> exp_of(const Vector3<T>& vector) {
  const T square = dot(vector, vector);
  if (square < kTinySquare) return {1 - square / 8, (0.5 - square / 48) * vector};
  const T angle = sqrt(square);
  const Direction<T> half = direction_of(angle / 2);
  return {half.cos, (half.sin / angle) * vector};
}

/// The rotation vector, whose length is at most π.
template <class T>
FUSEGRAD_NOINLINE Vector3<T> log_of(const Quaternion<T>& q) {
  using std::atan2;
  const T square = dot(q.v, q.v);
  if (square < kTinySquare) return (2 * (1 - square / 3) / q.w) * q.v;
  const T sine = sqrt(square);
  const T sign = q.w < 0 ? -1 : 1;
  return (2 * sign * atan2(sine, sign * q.w) / sine) * q.v;
}

/// A change δ of a rotation vector is the small rotation J δ.
template <class T>
FUSEGRAD_NOINLINE Matrix3<T> jacobian_of(const Vector3<T>& vector) {
  const T square = dot(vector, vector);
  T first = 0.5 - square * (1.0 / 24 - square / 720);
  T second = 1.0 / 6 - square * (1.0 / 120 - square / 5040);
  if (1e-3 < square) {
    const T angle = sqrt(square);
    const Direction<T> half = direction_of(angle / 2);
    first = 2 * half.sin * half.sin / square;
    second = (1 - 2 * half.sin * half.cos / angle) / square;
  }
  const Matrix3<T> skew = cross(vector, identity3<T>());
  return identity3<T>() + scaled(first, skew) + scaled(second, cross(vector, skew));
}

/// A rotation vector, turned on by `step`.
template <class T>
FUSEGRAD_KERNEL Vector3<T> plus(const Vector3<T>& vector, const Vector3<T>& step) {
  return log_of(exp_of(step) * exp_of(vector));
}

/// The shortest step from the rotation vector `b` to `a`.
template <class T>
FUSEGRAD_KERNEL Vector3<T> minus(const Vector3<T>& a, const Vector3<T>& b) {
  return log_of(exp_of(a) * exp_of(b).inverse());
}

/// What an orientation's three numbers are.
enum class Chart : std::uint8_t {
  angles,  ///< Roll, pitch and yaw, with their own covariance
  vector,  ///< A rotation vector, with the covariance of a small rotation
  local,   ///< The step from some centre, with its own covariance
};

/// The small rotations that the covariance's three axes stand for.
template <class T>
FUSEGRAD_NOINLINE Matrix3<T> axes_at(Chart chart, const Vector3<T>& numbers) {
  if (chart == Chart::vector) return identity3<T>();
  return chart == Chart::angles ? Rotation<T>(numbers).axes : jacobian_of(numbers);
}

/// The small rotations that changes of the chart's three numbers stand for.
template <class T>
FUSEGRAD_KERNEL Matrix3<T> steps_at(Chart chart, const Vector3<T>& numbers) {
  return axes_at(chart == Chart::angles ? chart : Chart::local, numbers);
}

/// For a local chart, it is the rotation from the centre. Derivatives of angles go by `axes_at`, here and
/// below.
template <class T>
FUSEGRAD_NOINLINE Quaternion<T> rotation_at(Chart chart, const Vector3<T>& numbers) {
  if (chart != Chart::angles) return exp_of(numbers);
  if constexpr (kIsDual<T>) {
    const auto [w, v] = rotation_at(chart, values_of(numbers));
    const auto step = times(
        axes_at(chart, values_of(numbers)),
        Vector3<decltype(T::value)>{numbers[0].derivative, numbers[1].derivative, numbers[2].derivative});
    return exp_of<T>({T(0, step[0]), T(0, step[1]), T(0, step[2])}) * Quaternion<T>{w, {v[0], v[1], v[2]}};
  } else {
    return exp_of<T>({0, 0, numbers[2]}) * exp_of<T>({0, numbers[1], 0}) * exp_of<T>({numbers[0], 0, 0});
  }
}

template <class T>
FUSEGRAD_NOINLINE Vector3<T> numbers_of(Chart chart, const Quaternion<T>& q) {
  if (chart != Chart::angles) return log_of(q);
  if constexpr (kIsDual<T>) {
    const Quaternion<decltype(T::value)> now{q.w.value, values_of(q.v)};
    const decltype(now) change{q.w.derivative, {q.v[0].derivative, q.v[1].derivative, q.v[2].derivative}};
    const auto angles = numbers_of(chart, now);
    const auto rates = times(inverse(axes_at(chart, angles)), 2 * (change * now.inverse()).v);
    return {T(angles[0], rates[0]), T(angles[1], rates[1]), T(angles[2], rates[2])};
  } else {
    return angles_of(q.matrix());
  }
}

/// From an orientation's numbers and a centre's, to its numbers in another chart and the Jacobian that takes
/// its covariance there.
struct ChangeOfChart {
  Chart from;
  Chart to;
  Chart of_centre = Chart::vector;

  template <class T>
  FUSEGRAD_NOINLINE Vectors<T, 4> operator()(const Vectors<T, 2>& given) const {
    Quaternion<T> q = rotation_at(from, given[0]);
    if (from == Chart::local) q = q * rotation_at(of_centre, given[1]);
    if (to == Chart::local) q = q * rotation_at(of_centre, given[1]).inverse();
    const Vector3<T> numbers = numbers_of(to, q);
    const Matrix3<T> jacobian = times(inverse(axes_at(to, numbers)), axes_at(from, given[0]));
    return {numbers, jacobian[0], jacobian[1], jacobian[2]};
  }
};

}  // namespace fusegrad::kernels
