#pragma once

#include "kernels/jobs.hpp"
#include "kernels/linalg/matrix_products.hpp"
#include "kernels/linalg/products.hpp"
#include "kernels/linalg/space.hpp"

namespace fusegrad::kernels {

/// Puts each of a sender's axes in its place among the common ones, and turns a sighting into the position
/// r (cos e cos b, cos e sin b, sin e) on the way.
///
/// The conversion is linearised at the sighting less its `error`, where that is known. Otherwise the
/// covariance of a wide bearing turns with that bearing's own error.
template <class Lane, class Dim>
class SightingStep {
 public:
  using T = Wide<Lane>;

  FUSEGRAD_NOINLINE SightingStep(const FrameAxes& axes, Dim common, const Gaussian<Lane, Dim>& given,
                                 const Vector3<T>& error)
      : axes_(axes),
        given_(given),
        error_(error),
        range_(part(given.mean, axes.sighting)[0] - error[0]),
        bearing_(direction_of(part(given.mean, axes.sighting)[1] - error[1])),
        elevation_(direction_of(part(given.mean, axes.sighting)[2] - error[2])),
        jacobian_(placing<Lane>(axes.place, common, given.cov.dim())) {
    set_block(jacobian_, axes.vectors[0], axes.sighting, {outward(), range_ * across(), range_ * upward()});
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Gaussian<Lane, Dim> result() const {
    auto others = given_.mean;
    set_part(others, axes_.sighting, error_);
    auto mean = jacobian_ * others;
    set_part(mean, axes_.vectors[0], part(mean, axes_.vectors[0]) + range_ * outward());
    return {mean, sandwich(jacobian_, given_.cov)};
  }

  /// log |det J|. The determinant is r in the plane, and r² cos e in space.
  [[nodiscard]] FUSEGRAD_NOINLINE Lane log_det() const {
    return powers_of_range() * log(abs(narrow<Lane>(range_))) + log(abs(narrow<Lane>(elevation_.cos)));
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Gaussian<Lane, Dim> pull_back(const Gaussian<Lane, Dim>& loss,
                                                                Lane grad_log_det) const {
    Matrix3<T> grad_j =
        block(grad_of_sandwich(loss.cov, jacobian_, given_.cov), axes_.vectors[0], axes_.sighting);
    for (int j = 0; !Dim::kFixed && j < 3; ++j)
      grad_j[j] = grad_j[j] + error_[j] * part(loss.mean, axes_.vectors[0]);
    const auto turned = [](const Vector3<T>& x) {
      return Vector3<T>{T{} - x[1], x[0], T{}};
    };  // By the bearing
    const Vector3<T> by_change_of_j{
        dot(grad_j[1], across()) + dot(grad_j[2], upward()),
        dot(grad_j[0], across()) +
            range_ * (dot(grad_j[1], turned(across())) + dot(grad_j[2], turned(upward()))),
        dot(grad_j[0], upward()) + range_ * (dot(grad_j[1], turned(upward())) - dot(grad_j[2], outward()))};
    auto mean = transposed(jacobian_) * loss.mean;
    const auto through_log = [&](Lane derivative) {
      return widen(select(grad_log_det != Lane{}, grad_log_det * derivative, Lane{}));
    };
    const Vector3<T> by_log_det{through_log(powers_of_range() / narrow<Lane>(range_)), T{},
                                through_log(-narrow<Lane>(elevation_.sin) / narrow<Lane>(elevation_.cos))};
    set_part(mean, axes_.sighting, part(mean, axes_.sighting) + by_change_of_j + by_log_det);
    return {mean, sandwich(transposed(jacobian_), loss.cov)};
  }

 private:
  [[nodiscard]] FUSEGRAD_KERNEL Lane powers_of_range() const {
    return constant<Lane>(axes_.sighting.axis[2] >= 0 ? 2 : 1);
  }

  // The unit vector towards the object, and its derivatives by the bearing and the elevation.

  [[nodiscard]] FUSEGRAD_KERNEL Vector3<T> outward() const {
    return {elevation_.cos * bearing_.cos, elevation_.cos * bearing_.sin, elevation_.sin};
  }
  [[nodiscard]] FUSEGRAD_KERNEL Vector3<T> across() const {
    return {T{} - elevation_.cos * bearing_.sin, elevation_.cos * bearing_.cos, T{}};
  }
  [[nodiscard]] FUSEGRAD_KERNEL Vector3<T> upward() const {
    return {T{} - elevation_.sin * bearing_.cos, T{} - elevation_.sin * bearing_.sin, elevation_.cos};
  }

  const FrameAxes& axes_;
  const Gaussian<Lane, Dim>& given_;
  Vector3<T> error_;
  T range_;
  Direction<T> bearing_;
  Direction<T> elevation_;
  Square<Lane, Dim> jacobian_;
};

}  // namespace fusegrad::kernels
