/// An orientation's two forms, among named axes.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fusegrad/messages.hpp"
#include "host/arrays/degrees.hpp"

namespace fusegrad::host {

/// Among these very axes, even if they also have a sighting.
inline std::optional<Orientation> orientation_among(const std::vector<std::string>& names) {
  const auto find = [&](const char* name) {
    return static_cast<int>(std::ranges::find(names, name) - names.begin());
  };
  for (const Orientation& one :
       {Orientation{{find("roll"), find("pitch"), find("yaw")}, Rotation::Form::angles},
        Orientation{{find("rx"), find("ry"), find("rz")}, Rotation::Form::vector}}) {
    if (std::cmp_less(std::ranges::max(one.axes), names.size())) return one;
  }
  return {};
}

/// With rx for roll, vrx for vroll and so on, or the reverse.
inline std::vector<std::string> in_other_form(std::vector<std::string> names) {
  for (std::string& name : names) {
    const std::string given = name;
    for (const std::string level : {"", "v", "a"}) {
      for (const auto& [angle, axis] : {std::pair{"roll", "rx"}, {"pitch", "ry"}, {"yaw", "rz"}}) {
        if (given == level + angle) name = level + axis;
        if (given == level + axis) name = level + angle;
      }
    }
  }
  return names;
}

/// The `wanted` axes, in the form of orientation that a file with the axes `own` has.
inline std::vector<std::string> in_form_of(const std::vector<std::string>& own,
                                           std::vector<std::string> wanted) {
  const std::optional<Orientation> has = orientation_among(own);
  const std::optional<Orientation> wants = orientation_among(wanted);
  const bool lacks_it = has && wants && std::ranges::count(own, wanted[wants->axes[0]]) == 0;
  return lacks_it ? in_other_form(std::move(wanted)) : wanted;
}

/// As `Orientation::change_form`, in either unit.
[[nodiscard]] inline bool change_form(const Orientation& orientation, Estimate& estimate, bool in_degrees) {
  const double unit = in_degrees ? kDegree : 1;
  scale_axes(estimate.mean, estimate.cov, estimate.mean.size(), orientation.axes, unit);
  const bool has_changed = orientation.change_form(estimate.mean, estimate.cov);
  scale_axes(estimate.mean, estimate.cov, estimate.mean.size(), orientation.axes, 1 / unit);
  return has_changed;
}

/// Turns gradients at the rotation vectors of some means into gradients at small rotations.
inline void give_torques(const Orientation& orientation, std::size_t dim, std::span<const double> means,
                         std::span<double> gradients) {
  for (std::size_t at = 0; at < gradients.size(); at += dim) {
    const std::span<double> own = gradients.subspan(at, dim);
    orientation.put(Rotation::torque_of(orientation.form, orientation.numbers_in(means.subspan(at, dim)),
                                        orientation.numbers_in(own)),
                    own);
  }
}

}  // namespace fusegrad::host
