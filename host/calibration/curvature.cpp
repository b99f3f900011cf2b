#include "host/calibration/curvature.hpp"

#include <cmath>
#include <limits>
#include <random>
#include <utility>

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>

#include "host/calibration/sparsity.hpp"

namespace fusegrad::host {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

// Steps are in standard errors, and curvatures in those that an unknown would have if all else were known.
constexpr double kStep = 0.004;
constexpr double kDoubtful = 0.03;  ///< Below it, a difference to one side is too coarse.
constexpr double kWeak = 1e-3;      ///< Below it, Newton's method steps only once it is measured finely.
constexpr double kFlat = 1e-6;
constexpr double kLoosestLogarithm = 2;  ///< The standard error beyond which a factor is not determined

MatrixXd random_signs(Eigen::Index rows, Eigen::Index columns) {
  std::mt19937 random(columns);
  return MatrixXd::NullaryExpr(rows, columns, [&] { return random() % 2 == 0 ? 1.0 : -1.0; });
}

}  // namespace

Curvature::Curvature(Likelihood& likelihood, Point point, std::size_t most_exact)
    : likelihood_(&likelihood), point_(std::move(point)), whitening_(likelihood, point_) {
  if (whitening_.directions.cols() == 0) return;
  measure(most_exact);
  first_distance_ = polish(kWeak);
  measure_flat_directions();
  if (is_exact() && (values_.array() > kFlat && values_.array() <= kWeak).any()) polish(kFlat);
}

VectorXd Curvature::gradient_at(const VectorXd& steps) {
  return whitening_.directions.transpose() *
         likelihood_->at(point_ + whitening_.directions * steps, true).gradient;
}

MatrixXd Curvature::times(const MatrixXd& columns) {
  MatrixXd images = MatrixXd::Zero(columns.rows(), columns.cols());
  for (Eigen::Index j = 0; j < columns.cols(); ++j) {
    if (columns.col(j).isZero(0)) continue;
    const double step = kStep / columns.col(j).lpNorm<Eigen::Infinity>();
    images.col(j) = (gradient_at(step * columns.col(j)) - gradient_) / step;
  }
  return images;
}

/// The eigenvalues of the inverse Hessian less the identity. The inverse is 0 where the curvature is too
/// small.
VectorXd Curvature::excess_of_inverse(double least) const {
  return values_.unaryExpr([least](double value) { return (value > least ? 1 / value : 0) - 1; });
}

void Curvature::measure(std::size_t most_exact) {
  constexpr int kProbes = 24;
  constexpr Eigen::Index kMostUnknowns = 1000;  // For a whole Hessian, whose spectrum takes cubic time
  const Eigen::Index size = whitening_.directions.cols();
  gradient_ = gradient_at(VectorXd::Zero(size));
  MatrixXd basis;
  MatrixXd images;
  if (std::cmp_less_equal(size, most_exact)) {
    basis = MatrixXd::Identity(size, size);
    images = times(basis);
  } else if (const auto whole = size <= kMostUnknowns ? sparse_hessian(*likelihood_, whitening_, most_exact,
                                                                       [this](const MatrixXd& columns) {
                                                                         return times(columns);
                                                                       })
                                                      : std::nullopt) {
    basis = MatrixXd::Identity(size, size);
    images = *whole;
  } else {
    const MatrixXd probes = random_signs(size, kProbes);
    const VectorXd scales =
        times(probes).cwiseProduct(probes).rowwise().mean().cwiseMax(kDoubtful).cwiseSqrt().cwiseInverse();
    whitening_.directions = whitening_.directions * scales.asDiagonal();
    gradient_ = gradient_.cwiseProduct(scales);
    basis = krylov_space(images);
  }
  const MatrixXd hessian = basis.transpose() * images;
  const Eigen::SelfAdjointEigenSolver<MatrixXd> spectrum((hessian + hessian.transpose()) / 2);
  vectors_ = basis * spectrum.eigenvectors();
  values_ = spectrum.eigenvalues();
}

/// The space grows from several vectors, since as many directions may be flat.
MatrixXd Curvature::krylov_space(MatrixXd& images) {
  constexpr Eigen::Index kStarts = 8;
  const Eigen::Index size = gradient_.size();
  MatrixXd basis = random_signs(size, std::min(10 * kStarts, size));
  images.resize(size, basis.cols());
  for (Eigen::Index j = 0; j < basis.cols(); ++j) {
    VectorXd next = basis.col(j).normalized();
    if (j >= kStarts) next = images.col(j - kStarts) + kFlat * next;
    for (int pass = 0; pass < 2; ++pass) next -= basis.leftCols(j) * (basis.leftCols(j).transpose() * next);
    basis.col(j) = next.normalized();
    images.col(j) = times(basis.col(j));
  }
  return basis;
}

/// Steps along the directions whose curvature is above `least`. Returns the distance that it has found at
/// first.
double Curvature::polish(double least) {
  constexpr int kMostSteps = 6;
  const VectorXd excess = excess_of_inverse(least);
  double first = 0;
  double cost = likelihood_->at(point_, true).cost;
  for (int iteration = 0;; ++iteration) {
    const VectorXd along = vectors_.transpose() * gradient_;
    const VectorXd steps = -(gradient_ + vectors_ * excess.cwiseProduct(along));
    const double weak = (values_.array() > least).select(0, along).norm();
    const double distance = std::sqrt(std::abs(steps.dot(gradient_))) + weak;
    distance_ = least == kWeak ? distance : std::min(distance_, distance);
    if (iteration == 0) first = distance;
    if (iteration == kMostSteps || distance - weak < 1e-4) return first;
    const Likelihood::Evaluation& found = likelihood_->at(point_ + whitening_.directions * steps, true);
    if (!(found.cost < cost)) return first;
    cost = found.cost;
    point_ = found.point;
    gradient_ = whitening_.directions.transpose() * found.gradient;
  }
}

void Curvature::measure_flat_directions() {
  for (Eigen::Index j = 0; j < values_.size() && values_[j] < kDoubtful; ++j) {
    const VectorXd step = 10 * kStep * vectors_.col(j);
    const auto measured = [&] {
      return (gradient_at(step) - gradient_at(-step)).dot(step) / (2 * step.squaredNorm());
    };
    values_[j] = measured();
    if (values_[j] > kWeak || likelihood_->sample().starts.mean.empty()) continue;
    // Priors on the starts resist a shift of whole tracks, which the data may leave open.
    Sample::Starts starts = std::exchange(likelihood_->change_sample().starts, {});
    if (std::abs(measured()) <= kFlat) values_[j] = 0;
    likelihood_->change_sample().starts = std::move(starts);
  }
}

VectorXd Curvature::errors() const {
  constexpr double kLeastShare = 1e-4;  // An unknown with this share of a flat direction lies along it.
  const MatrixXd shares = (whitening_.directions * vectors_).cwiseAbs2();
  const VectorXd excess = excess_of_inverse(kFlat);
  const VectorXd flat = shares * values_.unaryExpr([](double value) { return value > kFlat ? 0.0 : 1.0; });
  VectorXd errors =
      (whitening_.directions.cwiseAbs2() * VectorXd::Ones(vectors_.rows()) + shares * excess).cwiseSqrt();
  for (Eigen::Index k = 0; k < errors.size(); ++k) {
    const double unit = whitening_.units[k];
    const bool is_loose = likelihood_->unknowns()[k].is_logarithm() && errors[k] > kLoosestLogarithm;
    const bool is_curved = errors[k] > 0 && flat[k] < kLeastShare * unit * unit;
    if (is_loose || !is_curved) errors[k] = std::numeric_limits<double>::infinity();
  }
  const std::vector<Eigen::Matrix3d> jacobians = likelihood_->unknowns().angle_jacobians(point_);
  const Eigen::SparseMatrix<double, Eigen::RowMajor> by_row = whitening_.directions;
  for (Eigen::Index k = 0; k < std::ssize(jacobians); ++k) {
    if (!likelihood_->unknowns().starts_a_rotation(k) || !errors.segment<3>(k).allFinite()) continue;
    const MatrixXd angles = jacobians[k] * MatrixXd(by_row.middleRows(k, 3));
    errors.segment<3>(k) =
        (angles.rowwise().squaredNorm() + (angles * vectors_).cwiseAbs2() * excess).cwiseSqrt();
  }
  return errors;
}

MatrixXd Curvature::moves_under(const MatrixXd& gradients) const {
  const MatrixXd whitened = whitening_.directions.transpose() * gradients;
  const MatrixXd along = excess_of_inverse(kFlat).asDiagonal() * (vectors_.transpose() * whitened);
  MatrixXd moves = whitening_.directions * MatrixXd(-whitened - vectors_ * along);
  const std::vector<Eigen::Matrix3d> jacobians = likelihood_->unknowns().angle_jacobians(point_);
  for (Eigen::Index k = 0; k < std::ssize(jacobians); ++k) {
    if (likelihood_->unknowns().starts_a_rotation(k))
      moves.middleRows(k, 3) = jacobians[k] * moves.middleRows(k, 3);
  }
  return moves;
}

std::optional<Point> Curvature::nearest_the_start() const {
  constexpr double kThere = 0.01;
  std::vector<Eigen::Index> flat;
  for (Eigen::Index j = 0; j < values_.size(); ++j) {
    if (values_[j] <= kFlat) flat.push_back(j);
  }
  if (flat.empty()) return {};
  const MatrixXd valley = whitening_.directions * MatrixXd(vectors_(Eigen::all, flat));
  const VectorXd weights = whitening_.units.unaryExpr([](double unit) { return unit > 0 ? 1 / unit : 0; });
  const MatrixXd weighted = weights.asDiagonal() * valley;
  const MatrixXd normal = weighted.transpose() * weighted;
  const VectorXd steps = normal.ldlt().solve(weighted.transpose() * weights.cwiseProduct(point_));
  if (!((weighted * steps).norm() > kThere)) return {};
  return point_ - valley * steps;
}

}  // namespace fusegrad::host
