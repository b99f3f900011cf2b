#include "host/calibration/sightings.hpp"

#include <cmath>
#include <numbers>

#include <Eigen/Core>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/estimate_view.hpp"
#include "host/calibration/aim.hpp"

namespace fusegrad::host {
namespace {

using Eigen::Matrix3d;
using Eigen::Vector3d;

/// The range, the bearing and the elevation.
Vector3d sighting_of(const Vector3d& position) {
  return {position.norm(), std::atan2(position.y(), position.x()),
          std::atan2(position.z(), position.head<2>().norm())};
}

class SightedRows {
 public:
  SightedRows(Likelihood& likelihood, const Point& point)
      : likelihood_(likelihood),
        point_(point),
        inputs_(likelihood.inputs_at(point)),
        dim_(likelihood.at(point).dim) {
    const StateSpace& space = likelihood.space();
    axes_ = {space.find("x"), space.find("y"), space.find("z")};
    ArrayViews arrays = inputs_.arrays;
    for (const char* name : {"mount", "pose", "pose_cov"}) arrays.erase(name);
    linearised_ = likelihood.convert(arrays);
    arrays.erase("sighting_error");
    measured_ = likelihood.convert(arrays);
  }

  /// Whether an arc of one σ of bearing leaves its tangent by a noticeable part of the range's σ.
  [[nodiscard]] bool are_wide() const {
    constexpr double kNoticeable = 0.015;
    std::size_t wide = 0;
    for (std::size_t i = 0; i < size(); ++i) {
      const Vector3d position = position_in(measured_, i);
      const Matrix3d cov = cov_of(i);
      const double along = position.normalized().dot(cov * position.normalized());
      wide += (cov.trace() - along) / (2 * position.norm()) > kNoticeable * std::sqrt(along) ? 1 : 0;
    }
    return 4 * wide > size();
  }

  /// Returns the errors, and the mean squared step from those in use, in σ across the line of sight.
  [[nodiscard]] std::pair<std::vector<double>, double> errors() const {
    const Likelihood::Evaluation& found = likelihood_.at(point_);
    const std::vector<double>& before = likelihood_.sample().sighting_error;
    std::vector<double> all(3 * size());
    std::vector<double> residual(dim_);
    double steps = 0;
    for (std::size_t i = 0; i < size(); ++i) {
      found.residual(i, residual.data());
      const Vector3d object =
          position_in(linearised_, i) - orientation_of_sensor(i).transpose() * part_of(residual);
      const Vector3d own = sighting_of(position_in(measured_, i));
      Vector3d error = own - sighting_of(object);
      error[1] = std::remainder(error[1], 2 * std::numbers::pi);
      // A misread row, or one that is not a sighting, stays as it is.
      const bool is_near = std::abs(error[0]) < own[0] / 2 && error.tail<2>().norm() < 1;
      if (!is_near || !is_sighted(i)) error.setZero();
      Vector3d::Map(&all[3 * i]) = error;
      if (!before.empty()) error -= Vector3d::Map(&before[3 * i]);
      steps += std::fmin((own[0] * error.tail<2>()).squaredNorm() / cov_of(i).trace(), 1);
    }
    return {all, steps / static_cast<double>(size())};
  }

 private:
  [[nodiscard]] std::size_t size() const { return likelihood_.sample().size(); }

  [[nodiscard]] bool is_sighted(std::size_t i) const {
    const std::vector<std::string>& names = likelihood_.space().kept();
    const std::size_t range = std::ranges::find(names, "range") - names.begin();
    return range == names.size() || std::isfinite(likelihood_.sample().cov[i][range * (names.size() + 1)]);
  }

  [[nodiscard]] Vector3d part_of(std::span<const double> all) const {
    return Vector3d::NullaryExpr([&](Eigen::Index i) { return is_sighted_axis(i) ? all[axes_[i]] : 0; });
  }

  [[nodiscard]] bool is_sighted_axis(Eigen::Index i) const { return i < 2 || has_elevation_; }

  [[nodiscard]] Vector3d position_in(const Results& results, std::size_t i) const {
    return part_of(row_of(results.get<double>("new_mean"), i, dim_));
  }

  [[nodiscard]] Matrix3d cov_of(std::size_t row) const {
    const auto all = row_of(measured_.get<double>("new_cov"), row, dim_ * dim_);
    return Matrix3d::NullaryExpr([&](Eigen::Index i, Eigen::Index j) {
      return is_sighted_axis(i) && is_sighted_axis(j) ? all[axes_[i] * dim_ + axes_[j]] : 0;
    });
  }

  [[nodiscard]] Matrix3d orientation_of_sensor(std::size_t i) const {
    const auto own = [&](const char* name) {
      const auto all = values_of<double>(inputs_.arrays, name);
      return rotation_in(all.subspan(i * (all.size() / size()), all.size() / size()));
    };
    return Matrix3d((own("pose") * own("mount")).matrix().data());
  }

  Likelihood& likelihood_;
  const Point& point_;
  Likelihood::Inputs inputs_;
  std::size_t dim_;
  bool has_elevation_ = std::ranges::count(likelihood_.space().kept(), "elevation") > 0;
  std::array<int, 3> axes_{};
  Results linearised_;  // These two are in each sensor's own frame.
  Results measured_;
};

}  // namespace

bool relinearise_sightings(Likelihood& likelihood, const Point& point) {
  constexpr double kConverged = 1e-4;
  if (!likelihood.space().has_sighting() || !std::isfinite(likelihood.at(point).cost)) return false;
  const SightedRows sightings(likelihood, point);
  if (likelihood.sample().sighting_error.empty() && !sightings.are_wide()) return false;
  auto [errors, step] = sightings.errors();
  likelihood.change_sample().sighting_error = std::move(errors);
  return step > kConverged;
}

}  // namespace fusegrad::host
