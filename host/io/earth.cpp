#include "host/io/earth.hpp"

#include <algorithm>
#include <stdexcept>
#include <vector>

#include <Eigen/Core>
#include <GeographicLib/LocalCartesian.hpp>

namespace fusegrad::host {

LocalFrame::LocalFrame(std::span<const double> origin) {
  const auto is_finite = [](double number) { return std::isfinite(number); };
  if (origin.size() < 2 || origin.size() > 3 || !std::ranges::all_of(origin, is_finite) ||
      std::abs(origin[0]) > 90)
    throw std::invalid_argument("`origin` is a latitude from -90 to 90, a longitude and a height");
  frame_ = std::make_shared<const GeographicLib::LocalCartesian>(origin[0], origin[1],
                                                                 origin.size() > 2 ? origin[2] : 0);
}

Fix LocalFrame::origin() const {
  return {frame_->LatitudeOrigin(), frame_->LongitudeOrigin(), frame_->HeightOrigin()};
}

LocalFrame::Place LocalFrame::place_of(const Fix& fix) const {
  Place place{};
  auto& [x, y, z] = place.position;
  std::vector<double> axes(place.axes.size());
  frame_->Forward(fix.latitude, fix.longitude,
                  std::isnan(fix.altitude) ? frame_->HeightOrigin() : fix.altitude, x, y, z, axes);
  std::ranges::copy(axes, place.axes.begin());
  for (double& number : place.position) number += 0.0;  // Never −0
  return place;
}

Fix LocalFrame::fix_at(double x, double y, std::optional<double> z) const {
  constexpr int kMostSteps = 12;
  Fix fix{};
  double up = z.value_or(0);
  for (int step = 0; step < kMostSteps; ++step) {
    frame_->Reverse(x, y, up, fix.latitude, fix.longitude, fix.altitude);
    const double above = fix.altitude - frame_->HeightOrigin();
    if (z || !(std::abs(above) > 1e-7)) break;
    up -= above;
  }
  return fix;
}

void turn_covariance(const LocalFrame::Place& place, const std::array<int, 3>& at, std::span<double> cov) {
  const auto dim = static_cast<Eigen::Index>(std::sqrt(cov.size()));
  auto all = Eigen::MatrixXd::Map(cov.data(), dim, dim);
  const auto is_plain = [&](int axis) { return axis >= 0 && all(axis, axis) > 0 && all(axis, axis) < 1e300; };
  if (cov.empty() || !is_plain(at[0]) || !is_plain(at[1])) return;
  const std::vector<int> axes(at.begin(), at.end() - (is_plain(at[2]) ? 0 : 1));
  const Eigen::MatrixXd turn =
      Eigen::Matrix3d::Map(place.axes.data()).transpose().topLeftCorner(std::ssize(axes), std::ssize(axes));
  all(axes, Eigen::indexing::all) = turn * all(axes, Eigen::indexing::all);
  all(Eigen::indexing::all, axes) = all(Eigen::indexing::all, axes) * turn.transpose();
}

}  // namespace fusegrad::host
