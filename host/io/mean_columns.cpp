#include "host/io/mean_columns.hpp"

#include <algorithm>

#include "host/arrays/degrees.hpp"

namespace fusegrad::host {
namespace {

/// Copies all but the orientation's axes, and puts the quaternion where the first of those was.
template <class T>
void copy_with_quaternion(std::span<const T> from, const std::optional<Orientation>& orientation,
                          const std::array<T, 4>& quaternion, std::vector<T>& to) {
  to.clear();
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    if (!orientation || std::ranges::count(orientation->axes, axis) == 0) to.push_back(from[axis]);
    if (orientation && axis == std::ranges::min(orientation->axes))
      to.insert(to.end(), quaternion.begin(), quaternion.end());
  }
}

}  // namespace

MeanColumns::MeanColumns(const std::vector<std::string>& axes, const Reading& reading, bool has_quaternions)
    : dim_(std::ssize(axes)), angle_unit_(reading.options().degrees ? kDegree : 1) {
  if (axes.empty()) return;
  const StateSpace space(axes);
  if (has_quaternions && space.orientation() && space.orientation()->is_vector())
    orientation_ = space.orientation();
  position_ = {space.find("x"), space.find("y"), space.find("z")};
  if (reading.frame() != nullptr && position_[0] >= 0 && position_[1] >= 0) frame_ = *reading.frame();
  if (!orientation_ && !frame_) return;
  copy_with_quaternion<std::string>(axes, orientation_, {"qx", "qy", "qz", "qw"}, names_);
  if (frame_) names_.insert(names_.end(), {"latitude", "longitude"});
  if (frame_ && position_[2] >= 0) names_.emplace_back("altitude");
}

std::vector<std::string> MeanColumns::among(std::vector<std::string> columns) const {
  if (!names_.empty())
    columns.insert(columns.erase(columns.begin(), columns.begin() + dim_), names_.begin(), names_.end());
  return columns;
}

std::span<const double> MeanColumns::values_of(std::span<const double> mean, std::span<const double> cov) {
  std::array<double, 4> quaternion{};
  if (orientation_) {
    Rotation::Numbers vector = orientation_->numbers_in(mean);
    for (double& number : vector) number *= angle_unit_;
    quaternion = Rotation(Rotation::Form::vector, vector).quaternion();
  }
  copy_with_quaternion(mean, orientation_, quaternion, values_);
  if (!frame_) return values_;
  const auto [x, y, z] = position_;
  const bool has_z = z >= 0 && cov[z * (mean.size() + 1)] < 1e300;
  const Fix fix = frame_->fix_at(mean[x], mean[y], has_z ? std::optional(mean[z]) : std::nullopt);
  values_.insert(values_.end(), {fix.latitude, fix.longitude});
  if (z >= 0) values_.push_back(fix.altitude);
  return values_;
}

}  // namespace fusegrad::host
