#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "fusegrad/associate.hpp"
#include "host/arrays/estimate_view.hpp"

namespace fusegrad::host {

/// Messages in the common frame and at a common time, ready to be compared.
struct CommonEstimates {
  /// With `must_invert`, a covariance that is not positive definite is a fault.
  CommonEstimates(const Runtime& runtime, const Operation& settings, const ArrayViews& inputs,
                  bool must_invert);

  [[nodiscard]] EstimateView operator[](std::size_t message) const {
    return {row_of(estimates.mean, message, dim), row_of(estimates.cov, message, dim * dim)};
  }

  /// Returns the valid messages of each sender in each scene. Neither their order, nor that of the sets
  /// within a scene, depends on that of the input. A sender with more messages comes first.
  [[nodiscard]] std::vector<std::vector<Index>> sets() const;

  /// Leaves only the messages of those sets, in that order, so that matching them runs through memory in
  /// sequence. Returns the row that each had. `time` stays as it is.
  std::vector<Index> sort();

  std::size_t dim;
  std::vector<int> angles;
  std::optional<Orientation> orientation;
  /// For scores: the angles, rates and accelerations, which a distance leaves out unless it has nothing else
  std::vector<int> other_units;
  std::vector<int> in_degrees;  ///< For scores: the axes whose errors count in degrees
  EstimateColumns estimates;
  std::vector<Status> status;
  std::vector<Index> sender;
  std::vector<Index> scene;
  std::vector<double> time;  ///< Under a motion, that of each message's scene
};

/// Returns the axes that wrap, or that belong to an orientation.
inline std::vector<int> turning_axes(const CommonEstimates& messages) {
  std::vector<int> axes = messages.angles;
  if (messages.orientation)
    axes.insert(axes.end(), messages.orientation->axes.begin(), messages.orientation->axes.end());
  return axes;
}

/// Appends an estimate's error against another, and the sum of their covariances. The second's may be empty.
/// Two orientations that are whole differ by a small rotation.
void append_error(const CommonEstimates& axes, EstimateView own, EstimateView other, EstimateColumns& errors);

/// How large some errors e are beside their covariances C. An axis whose variance is infinite does not count.
struct Distances {
  /// Wraps the angles of the errors, and sets the axes that do not count to 0.
  Distances(const Runtime& runtime, EstimateColumns& errors, std::size_t dim, std::span<const int> angles);

  std::vector<double> nll;
  std::vector<double> squared;    ///< eᵀC⁻¹e
  std::vector<std::size_t> axes;  ///< How many count
  std::vector<Status> status;
};

}  // namespace fusegrad::host
