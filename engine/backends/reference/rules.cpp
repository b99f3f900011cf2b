#include <algorithm>
#include <cmath>

#include "engine/backends/reference/maths.hpp"

namespace fusegrad::engine::reference {
namespace {

/// The inverse of the measured block, with zeros around it.
Matrix information_of(const Gaussian& member, const Limits& limits) {
  std::vector<Eigen::Index> measured;
  for (Eigen::Index i = 0; i < member.mean.size(); ++i) {
    if (std::isfinite(member.cov(i, i))) measured.push_back(i);
  }
  Matrix information = Matrix::Zero(member.cov.rows(), member.cov.cols());
  if (!measured.empty())
    information(measured, measured) = factorise(member.cov(measured, measured), limits).inverse;
  if (information.maxCoeff() > limits.largest) throw Fault{Status::not_finite};
  return information;
}

}  // namespace

void Group::add(const Gaussian& raw) {
  const Gaussian member = screen(raw, rule_ == Rule::information);
  if (rule_ == Rule::information) information_.push_back(information_of(member, limits_));
  members_.push_back(member);
}

Gaussian Group::fused() const {
  if (size() < (rule_ == Rule::sample ? 2 : 1)) throw Fault{Status::too_few};
  return rule_ == Rule::information ? fuse_information() : fuse_moments();
}

Gaussian Group::fuse_moments() const {
  const Vector& centre = members_.front().mean;
  const Eigen::Index dim = centre.size();
  const auto n = static_cast<Number>(size());
  Vector offset = Vector::Zero(dim);
  for (const Gaussian& member : members_) offset += member.mean - centre;
  offset /= n;

  Matrix sum = Matrix::Zero(dim, dim);
  for (const Gaussian& member : members_) {
    const Vector deviation = member.mean - centre - offset;
    if (rule_ != Rule::sample) sum += member.cov;
    if (rule_ != Rule::average) sum += deviation * deviation.transpose();
  }
  return {.mean = centre + offset, .cov = sum / (rule_ == Rule::sample ? n - 1 : n)};
}

/// Centred, axis by axis, on the member with the smallest variance.
Gaussian Group::fuse_information() const {
  const Eigen::Index dim = members_.front().mean.size();
  Matrix total = Matrix::Zero(dim, dim);
  for (const Matrix& information : information_) total += information;
  if (total.diagonal().minCoeff() == 0) throw Fault{Status::unobserved};

  Vector centre(dim);
  for (Eigen::Index i = 0; i < dim; ++i) {
    centre[i] =
        std::ranges::min_element(members_, {}, [&](const Gaussian& x) { return x.cov(i, i); })->mean[i];
  }
  Vector pull = Vector::Zero(dim);
  for (int i = 0; i < size(); ++i) pull += information_[i] * (members_[i].mean - centre);
  const Factors factors = factorise(total, limits_);
  return {.mean = centre + factors.inverse_lower.transpose() * (factors.inverse_lower * pull),
          .cov = factors.inverse};
}

}  // namespace fusegrad::engine::reference
