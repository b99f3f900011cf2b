/// Angles between degrees, which only users have, and radians.
#pragma once

#include <algorithm>
#include <cstddef>
#include <numbers>
#include <span>
#include <string>
#include <vector>

#include "fusegrad/state_space.hpp"

namespace fusegrad::host {

inline constexpr double kDegree = std::numbers::pi / 180;

/// Returns the axes whose unit has an angle in it: those with such a name, and the `angles`.
inline std::vector<int> angular_axes(std::span<const std::string> names, std::vector<int> angles = {}) {
  for (int axis = 0; axis < std::ssize(names); ++axis) {
    if (StateSpace::is_angular(names[axis]) && std::ranges::count(angles, axis) == 0) angles.push_back(axis);
  }
  return angles;
}

/// Returns the angular axes among the results of these names, which may have more axes than the common ones.
inline std::vector<int> angular_results(const StateSpace& space, const std::vector<std::string>& names) {
  std::vector<int> angles = space.angles();
  for (int& axis : std::span(angles).first(space.has_names() ? angles.size() : 0))
    axis = static_cast<int>(std::ranges::find(names, space.common()[axis]) - names.begin());
  return angular_axes(names, angles);
}

/// Returns the angles among the 3 or 6 numbers of a pose.
inline std::vector<int> pose_angles(std::size_t size) {
  return size == 6 ? std::vector{3, 4, 5} : std::vector(size == 3 ? 1 : 0, 2);
}

/// Multiplies some axes of any number of means and covariances by a factor. Either array may be empty.
inline void scale_axes(std::span<double> means, std::span<double> covs, std::size_t dim,
                       std::span<const int> axes, double factor) {
  constexpr double kUnmeasured = 1e300;
  for (const std::size_t axis : axes) {
    if (axis >= dim) continue;
    for (std::size_t at = axis; at < means.size(); at += dim) means[at] *= factor;
    for (std::size_t start = 0; start < covs.size(); start += dim * dim) {
      if (covs[start + axis * (dim + 1)] >= kUnmeasured) continue;
      for (std::size_t other = 0; other < dim; ++other) {
        covs[start + axis * dim + other] *= factor;
        covs[start + other * dim + axis] *= factor;
      }
    }
  }
}

}  // namespace fusegrad::host
