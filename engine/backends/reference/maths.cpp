#include "engine/backends/reference/maths.hpp"

#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <vector>

#include <Eigen/Cholesky>

namespace fusegrad::engine::reference {

Gaussian screen(Gaussian raw, bool allow_unmeasured) {
  std::vector<Eigen::Index> unmeasured;
  for (Eigen::Index i = 0; i < raw.mean.size(); ++i) {
    if (raw.cov(i, i) >= 1e300) unmeasured.push_back(i);
  }
  if (!allow_unmeasured && !unmeasured.empty()) throw Fault{Status::not_finite};
  raw.mean(unmeasured).setZero();
  raw.cov(unmeasured, Eigen::indexing::all).setZero();
  raw.cov(Eigen::indexing::all, unmeasured).setZero();

  if (!raw.mean.allFinite() || !raw.cov.allFinite()) throw Fault{Status::not_finite};
  if (raw.cov.diagonal().minCoeff() < 0) throw Fault{Status::negative_variance};
  const Vector sigma = raw.cov.diagonal().cwiseSqrt();
  const Matrix limit = 1e-4L * sigma * sigma.transpose();
  if (((raw.cov - raw.cov.transpose()).array().abs() > limit.array()).any()) throw Fault{Status::asymmetric};

  Gaussian clean{.mean = raw.mean, .cov = (raw.cov + raw.cov.transpose()) / 2};
  for (const Eigen::Index i : unmeasured) clean.cov(i, i) = std::numeric_limits<Number>::infinity();
  return clean;
}

Matrix clamped(Matrix cov, const Vector& scale) {
  for (Eigen::Index i = 0; i < cov.rows(); ++i) {
    if (cov(i, i) < -1e-4L * scale[i]) throw Fault{Status::not_positive_definite};
    cov(i, i) = std::max<Number>(cov(i, i), 0);
  }
  return cov;
}

Number wrap(Number angle) {
  const Number pi = std::numbers::pi;  // As float64 has it, so that a caller's −π becomes its π.
  const Number wrapped = std::remainder(angle, 2 * pi);
  return wrapped <= -pi ? pi : wrapped;
}

Vector wrap_angles(Vector values, const kernels::Screen& screen) {
  for (Eigen::Index i = 0; screen.is_angle != nullptr && i < values.size(); ++i) {
    if (screen.is_angle[i] != 0) values[i] = wrap(values[i]);
  }
  return values;
}

Factors factorise(const Matrix& a, const Limits& limits) {
  const Eigen::LLT<Matrix> cholesky(a);
  const Matrix lower = cholesky.matrixL();
  const Vector pivots = lower.diagonal().cwiseAbs2();
  if (cholesky.info() != Eigen::Success ||
      (pivots.array() <= 100 * limits.unit_roundoff * a.diagonal().array()).any()) {
    throw Fault{Status::not_positive_definite};
  }
  const Matrix inverse_lower = cholesky.matrixL().solve(Matrix::Identity(a.rows(), a.cols()));
  return {.lower = lower,
          .inverse_lower = inverse_lower,
          .inverse = inverse_lower.transpose().lazyProduct(inverse_lower),
          .log_det = pivots.array().log().sum()};
}

Matrix semidefinite_root(const Matrix& a, const Limits& limits) {
  Matrix root = Matrix::Zero(a.rows(), a.cols());
  Matrix rest = a;
  const Vector variances = a.diagonal().cwiseMax(std::numeric_limits<Number>::min());
  Eigen::Index rank = 0;
  for (Eigen::Index axis = 0;
       rest.diagonal().cwiseQuotient(variances).maxCoeff(&axis) > 100 * limits.unit_roundoff; ++rank) {
    root.col(rank) = rest.col(axis) / std::sqrt(rest(axis, axis));
    rest -= times(root.col(rank), root.col(rank).transpose());
  }
  const Vector sigma = a.diagonal().cwiseSqrt();
  if ((rest.array().abs() > 1000 * limits.unit_roundoff * times(sigma, sigma.transpose()).array()).any())
    throw Fault{Status::not_positive_definite};
  return root.leftCols(rank);
}

Axes first_axes(Eigen::Index count) {
  Axes axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Axes measured_axes(const Matrix& cov) {
  Axes axes;
  for (Eigen::Index i = 0; i < cov.rows(); ++i) {
    if (std::isfinite(cov(i, i))) axes.push_back(i);
  }
  return axes;
}

Matrix invert_block(const Matrix& a, const Axes& axes, const Limits& limits) {
  Matrix inverse = Matrix::Zero(a.rows(), a.cols());
  if (!axes.empty()) inverse(axes, axes) = factorise(a(axes, axes), limits).inverse;
  return inverse;
}

Matrix times(const Matrix& a, const Matrix& b) { return a.lazyProduct(b); }

Matrix sandwich(const Matrix& a, const Matrix& x) { return times(times(a, x), a.transpose()); }

Matrix symmetric_part(const Matrix& a) { return (a + a.transpose()) / 2; }

}  // namespace fusegrad::engine::reference
