#include <cmath>
#include <map>
#include <numbers>

#include "engine/backends/reference/maths.hpp"

namespace fusegrad::engine::reference {
namespace {

/// The estimate (m, S) and the target (t, T).
struct Pair {
  const Gaussian& estimate;
  const Gaussian& target;
  const Limits& limits;
  Vector error = estimate.mean - target.mean;
  Eigen::Index dim = error.size();
};

Evaluation linear(const Pair& x) {
  return {x.target.mean.dot(x.estimate.mean), x.target.mean, Matrix::Zero(x.dim, x.dim)};
}

Evaluation quadratic(const Pair& x) {
  const Factors t = factorise(x.target.cov, x.limits);
  return {(t.inverse_lower * x.error).squaredNorm() / 2, t.inverse * x.error, Matrix::Zero(x.dim, x.dim)};
}

Evaluation nll(const Pair& x) {
  const Factors c = factorise(x.estimate.cov + x.target.cov, x.limits);
  const Vector pull = c.inverse * x.error;
  const Number constant = static_cast<Number>(x.dim) * std::log(2 * std::numbers::pi_v<Number>);
  return {((c.inverse_lower * x.error).squaredNorm() + c.log_det + constant) / 2, pull,
          (c.inverse - pull * pull.transpose()) / 2};
}

/// With M = L_T⁻¹ L_S = I + E, trace(T⁻¹S) − d − log det(T⁻¹S) = |E|² + 2 Σ (Eᵢᵢ − log Mᵢᵢ), which does
/// not cancel when S is near T.
Evaluation kl(const Pair& x) {
  const Factors s = factorise(x.estimate.cov, x.limits);
  const Factors t = factorise(x.target.cov, x.limits);
  const Matrix excess = t.inverse_lower.lazyProduct(s.lower - t.lower);
  Number twice = excess.squaredNorm() + (t.inverse_lower * x.error).squaredNorm();
  for (Eigen::Index i = 0; i < x.dim; ++i) {
    const Number ratio = s.lower(i, i) / t.lower(i, i);
    twice += 2 * (ratio - 1 - std::log(ratio));
  }
  return {twice / 2, t.inverse * x.error, (t.inverse - s.inverse) / 2};
}

}  // namespace

Evaluation evaluate(std::string_view cost, const Gaussian& estimate, const Gaussian& target,
                    const Limits& limits) {
  static const std::map<std::string_view, Evaluation (*)(const Pair&)> kFormulas{
      {"linear", linear}, {"quadratic", quadratic}, {"nll", nll}, {"kl", kl}};
  return kFormulas.at(cost)({.estimate = estimate, .target = target, .limits = limits});
}

}  // namespace fusegrad::engine::reference
