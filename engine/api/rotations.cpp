#include "fusegrad/rotations.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/patterns/charts.hpp"

namespace fusegrad {
namespace {

using Quaternion = kernels::Quaternion<double>;
using Vector3 = kernels::Vector3<double>;

kernels::Chart chart_of(Rotation::Form form) {
  return form == Rotation::Form::angles ? kernels::Chart::angles : kernels::Chart::vector;
}

Quaternion quaternion_of(const std::array<double, 4>& parts) {
  return {parts[3], {parts[0], parts[1], parts[2]}};
}
std::array<double, 4> parts_of(const Quaternion& q) { return {q.v[0], q.v[1], q.v[2], q.w}; }

/// Never −0, which would be written so.
template <std::size_t Size>
std::array<double, Size> tidied(std::array<double, Size> numbers) {
  for (double& number : numbers) number += 0.0;
  return numbers;
}

}  // namespace

Rotation::Rotation(Form form, const Numbers& numbers)
    : parts_(parts_of(rotation_at(chart_of(form), std::bit_cast<Vector3>(numbers)))) {}

Rotation Rotation::of_quaternion(std::span<const double, 4> quaternion) {
  const double largest =
      std::abs(std::ranges::max(quaternion, {}, [](double part) { return std::abs(part); }));
  Rotation rotation;
  std::ranges::transform(quaternion, rotation.parts_.begin(), [&](double part) { return part / largest; });
  const auto [w, v] = quaternion_of(rotation.parts_);
  for (double& part : rotation.parts_) part /= std::sqrt(w * w + dot(v, v));
  return rotation;
}

Rotation::Numbers Rotation::as(Form form) const {
  return tidied(std::bit_cast<Numbers>(numbers_of(chart_of(form), quaternion_of(parts_))));
}

std::array<double, 4> Rotation::quaternion() const {
  const auto [x, y, z, w] = parts_;
  return tidied(w < 0 ? std::array{-x, -y, -z, -w} : parts_);
}

Rotation::Matrix Rotation::matrix() const { return std::bit_cast<Matrix>(quaternion_of(parts_).matrix()); }

Rotation Rotation::inverse() const {
  Rotation result;
  result.parts_ = parts_of(quaternion_of(parts_).inverse());
  return result;
}

Rotation Rotation::operator*(const Rotation& first) const {
  Rotation result;
  result.parts_ = parts_of(quaternion_of(parts_) * quaternion_of(first.parts_));
  return result;
}

Rotation::Matrix Rotation::steps_at(Form form, const Numbers& numbers) {
  return std::bit_cast<Matrix>(kernels::steps_at(chart_of(form), std::bit_cast<Vector3>(numbers)));
}

Rotation::Numbers Rotation::torque_of(Form form, const Numbers& numbers, const Numbers& gradient) {
  const auto steps = std::bit_cast<kernels::Matrix3<double>>(steps_at(form, numbers));
  return std::bit_cast<Numbers>(times(transpose(kernels::inverse(steps)), std::bit_cast<Vector3>(gradient)));
}

int Orientation::count_measured(std::span<const double> mean, std::span<const double> cov) const {
  return static_cast<int>(std::ranges::count_if(axes, [&](int axis) {
    return cov.empty() || !(cov[axis * (mean.size() + 1)] >= kernels::kUnmeasuredVariance<double>);
  }));
}

bool Orientation::change_form(std::span<double> mean, std::span<double> cov) const {
  if (const int measured = count_measured(mean, cov); measured < 3) return measured == 0;
  const kernels::ChangeOfChart change{chart_of(form),
                                      is_vector() ? kernels::Chart::angles : kernels::Chart::vector};
  const auto results = change(kernels::Vectors<double, 2>{std::bit_cast<Vector3>(numbers_in(mean))});
  put(tidied(std::bit_cast<Rotation::Numbers>(results[0])), mean);
  // A negative variance is a fault, which the other form would hide.
  const auto is_negative = [&](int axis) { return cov[axis * (mean.size() + 1)] < 0; };
  if (!cov.empty() && std::ranges::none_of(axes, is_negative))
    carry_in_place(cov.data(), static_cast<int>(mean.size()), std::bit_cast<kernels::Triple>(axes),
                   matrix_at(results, 1));
  return true;
}

}  // namespace fusegrad
