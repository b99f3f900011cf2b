#include "tests/support/gaussians.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include <Eigen/Eigenvalues>

namespace fusegrad::test {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

/// The standard deviations, and the eigenvalues and eigenvectors of the correlation matrix.
std::pair<VectorXd, Eigen::SelfAdjointEigenSolver<MatrixXd>> decompose(const std::vector<double>& cov) {
  const auto dim = std::lround(std::sqrt(cov.size()));
  const MatrixXd matrix = MatrixXd::Map(cov.data(), dim, dim);
  const VectorXd sigma = matrix.diagonal().cwiseSqrt();
  const MatrixXd correlation = matrix.cwiseQuotient(sigma * sigma.transpose());
  return {sigma, Eigen::SelfAdjointEigenSolver<MatrixXd>(correlation)};
}

}  // namespace

Sampler::Sampler(unsigned seed, int dim, double spread, double distance)
    : random_(seed), units_(dim), distance_(distance) {
  std::uniform_real_distribution<double> exponent(-0.5, 0.5);
  for (double& unit : units_) unit = std::pow(spread, exponent(random_));
}

std::vector<double> Sampler::mean() {
  std::normal_distribution<double> normal(distance_, 1);
  std::vector<double> values = units_;
  for (double& value : values) value *= normal(random_);
  return values;
}

std::vector<double> Sampler::cov(double condition) {
  const auto dim = static_cast<Eigen::Index>(units_.size());
  std::normal_distribution<double> normal;
  std::uniform_real_distribution<double> uniform;
  MatrixXd rotation(dim, dim);
  MatrixXd shape = MatrixXd::Zero(dim, dim);
  for (Eigen::Index k = 0; k < dim; ++k) {
    VectorXd axis = VectorXd::NullaryExpr(dim, [&] { return normal(random_); });
    for (Eigen::Index done = 0; done < k; ++done) axis -= axis.dot(rotation.col(done)) * rotation.col(done);
    rotation.col(k) = axis.normalized();
    const double exponent = k < 2 ? static_cast<double>(k) : uniform(random_);
    shape += std::pow(condition, -exponent) * rotation.col(k) * rotation.col(k).transpose();
  }
  VectorXd scale(dim);
  for (Eigen::Index i = 0; i < dim; ++i)
    scale[i] = units_[i] * (0.5 + uniform(random_)) / std::sqrt(shape(i, i));
  const MatrixXd scaled = shape.cwiseProduct(scale * scale.transpose());
  const MatrixXd symmetric = scaled.selfadjointView<Eigen::Lower>();
  return {symmetric.data(), symmetric.data() + symmetric.size()};
}

std::vector<Index> Sampler::groups(const std::vector<int>& sizes) {
  std::vector<Index> group;
  for (Index id = 0; std::cmp_less(id, sizes.size()); ++id) group.insert(group.end(), sizes[id], id);
  std::ranges::shuffle(group, random_);
  return group;
}

double condition_of(const std::vector<double>& cov) {
  const VectorXd eigenvalues = decompose(cov).second.eigenvalues();
  return eigenvalues.maxCoeff() / eigenvalues.minCoeff();
}

std::vector<double> inverse_sigmas(const std::vector<double>& cov) {
  const auto [sigma, correlation] = decompose(cov);
  const VectorXd diagonal = correlation.eigenvectors().cwiseAbs2() * correlation.eigenvalues().cwiseInverse();
  const VectorXd result = diagonal.cwiseSqrt().cwiseQuotient(sigma);
  return {result.begin(), result.end()};
}

}  // namespace fusegrad::test
