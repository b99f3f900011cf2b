#pragma once

#include <cstddef>
#include <optional>

#include "host/calibration/search.hpp"

namespace fusegrad::host {

/// The cost's Hessian near its minimum, from differences of exact gradients. Its inverse is the unknowns'
/// covariance.
///
/// With many unknowns whose senders all meet, it is measured only on its diagonal, and in a Krylov space,
/// which holds the flattest directions.
class Curvature {
 public:
  /// Measures the Hessian at the point, and then takes Newton's steps from there, as far as they help.
  Curvature(Likelihood& likelihood, Point point, std::size_t most_exact);

  [[nodiscard]] const Point& minimum() const { return point_; }
  [[nodiscard]] bool is_exact() const { return vectors_.cols() == vectors_.rows(); }

  /// How far the minimum seemed from the given point, and how far it seems now, in standard errors.
  [[nodiscard]] double first_distance() const { return first_distance_; }
  [[nodiscard]] double distance() const { return distance_; }

  /// ∞ for an unknown that the data cannot determine. A rotation has those of its roll, pitch and yaw.
  [[nodiscard]] Eigen::VectorXd errors() const;

  /// How far the minimum would move, in the coordinates of `errors`, if the cost's gradient were each column.
  [[nodiscard]] Eigen::MatrixXd moves_under(const Eigen::MatrixXd& gradients) const;

  /// The point nearest the start along the directions in which the cost is flat, unless the minimum is that.
  [[nodiscard]] std::optional<Point> nearest_the_start() const;

 private:
  [[nodiscard]] Eigen::VectorXd gradient_at(const Eigen::VectorXd& steps);
  [[nodiscard]] Eigen::MatrixXd times(const Eigen::MatrixXd& columns);
  [[nodiscard]] Eigen::VectorXd excess_of_inverse(double least) const;
  void measure(std::size_t most_exact);
  [[nodiscard]] Eigen::MatrixXd krylov_space(Eigen::MatrixXd& images);
  double polish(double least);
  void measure_flat_directions();

  Likelihood* likelihood_;
  Point point_;
  Whitening whitening_;
  Eigen::VectorXd gradient_;
  // In the whitened directions. Beyond these vectors, the Hessian counts as the identity.
  Eigen::MatrixXd vectors_;
  Eigen::VectorXd values_;
  double first_distance_ = 0;
  double distance_ = 0;
};

}  // namespace fusegrad::host
