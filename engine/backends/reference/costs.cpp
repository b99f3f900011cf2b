#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>
#include <numeric>
#include <utility>
#include <vector>

#include <Eigen/Jacobi>
#include <boost/math/special_functions/digamma.hpp>
#include <boost/math/special_functions/gamma.hpp>

#include "engine/backends/reference/maths.hpp"

namespace fusegrad::engine::reference {
namespace {

constexpr Number kPi = std::numbers::pi_v<Number>;

Evaluation linear(const Pair& x) {
  return {x.target.mean.dot(x.estimate.mean), x.target.mean, Matrix::Zero(x.dim, x.dim)};
}

Evaluation quadratic(const Pair& x) {
  const Factors t = factorise(x.target.cov, x.limits);
  return {(t.inverse_lower * x.error).squaredNorm() / 2, t.inverse * x.error, Matrix::Zero(x.dim, x.dim)};
}

Evaluation nll(const Pair& x) {
  const Factors c = factorise(x.estimate.cov + x.target.cov, x.limits);
  const Vector weighted_error = c.inverse * x.error;
  const Number constant = static_cast<Number>(x.dim) * std::log(2 * kPi);
  return {((c.inverse_lower * x.error).squaredNorm() + c.log_det + constant) / 2, weighted_error,
          (c.inverse - weighted_error * weighted_error.transpose()) / 2};
}

Evaluation expected_quadratic(const Pair& x) {
  const Matrix weight = factorise(x.target.cov, x.limits).inverse;
  const Evaluation at_mean = quadratic(x);
  return {at_mean.value + weight.cwiseProduct(x.estimate.cov).sum() / 2, at_mean.grad_mean, weight / 2};
}

Evaluation student_t(const Pair& x) {
  const Factors c = factorise(x.estimate.cov + x.target.cov, x.limits);
  const Number q = (c.inverse_lower * x.error).squaredNorm();
  const Number nu = x.parameter;
  const auto d = static_cast<Number>(x.dim);
  Number constant = d / 2 * std::log(nu * kPi);
  for (Eigen::Index k = 0; k < x.dim; ++k)
    constant += std::log(boost::math::tgamma_delta_ratio((nu + k) / 2, 0.5L));
  const Vector weighted_error = c.inverse * x.error;
  const Number weight = (nu + d) / (nu + q);
  return {constant + c.log_det / 2 + (nu + d) / 2 * std::log1p(q / nu), weight * weighted_error,
          (c.inverse - weight * weighted_error * weighted_error.transpose()) / 2};
}

Evaluation huber(const Pair& x) {
  const Factors c = factorise(x.estimate.cov + x.target.cov, x.limits);
  const Number distance = (c.inverse_lower * x.error).norm();
  const Number capped = std::min(distance, x.parameter);
  const Number weight = distance > x.parameter ? x.parameter / distance : 1;
  const Vector weighted_error = c.inverse * x.error;
  return {capped * (distance - capped / 2), weight * weighted_error,
          -weight / 2 * weighted_error * weighted_error.transpose()};
}

/// trace(T⁻¹S) − d − log det(T⁻¹S). With M = L_T⁻¹ L_S = I + E it is |E|² + 2 Σ (Eᵢᵢ − log Mᵢᵢ), which does
/// not cancel when S is near T.
Number divergence(const Factors& s, const Factors& t) {
  Number sum = Matrix(t.inverse_lower.lazyProduct(s.lower - t.lower)).squaredNorm();
  for (Eigen::Index i = 0; i < s.lower.rows(); ++i) {
    const Number ratio = s.lower(i, i) / t.lower(i, i);
    sum += 2 * (ratio - 1 - std::log(ratio));
  }
  return sum;
}

Evaluation kl(const Pair& x) {
  const Factors s = factorise(x.estimate.cov, x.limits);
  const Factors t = factorise(x.target.cov, x.limits);
  return {(divergence(s, t) + (t.inverse_lower * x.error).squaredNorm()) / 2, t.inverse * x.error,
          (t.inverse - s.inverse) / 2};
}

Evaluation reverse_kl(const Pair& x) {
  const Factors s = factorise(x.estimate.cov, x.limits);
  const Factors t = factorise(x.target.cov, x.limits);
  const Vector weighted_error = s.inverse * x.error;
  const Matrix spread = s.inverse.lazyProduct(t.lower);
  return {
      (divergence(t, s) + (s.inverse_lower * x.error).squaredNorm()) / 2, weighted_error,
      (s.inverse - spread.lazyProduct(spread.transpose()) - weighted_error * weighted_error.transpose()) / 2};
}

Evaluation bhattacharyya(const Pair& x) {
  const Factors s = factorise(x.estimate.cov, x.limits);
  const Factors t = factorise(x.target.cov, x.limits);
  const Factors middle = factorise((x.estimate.cov + x.target.cov) / 2, x.limits);
  const Vector weighted_error = middle.inverse * x.error / 4;
  return {(middle.inverse_lower * x.error).squaredNorm() / 8 +
              (divergence(s, middle) + divergence(t, middle)) / 4,
          weighted_error, (middle.inverse - s.inverse) / 4 - weighted_error * weighted_error.transpose()};
}

Evaluation hellinger(const Pair& x) {
  const Evaluation b = bhattacharyya(x);
  return {-std::expm1(-b.value), std::exp(-b.value) * b.grad_mean, std::exp(-b.value) * b.grad_cov};
}

/// U Vᵀ for A = U s Vᵀ. Eigen's SVDs stop at errors that are small beside the largest singular value, which
/// in mixed units leaves the small ones' vectors wrong. So this turns pairs of columns until all are
/// orthogonal.
Matrix polar_factor(Matrix a) {
  Matrix v = Matrix::Identity(a.cols(), a.cols());
  const Number tolerance = static_cast<Number>(a.rows()) * std::numeric_limits<Number>::epsilon();
  for (bool turned = true; std::exchange(turned, false);) {
    for (Eigen::Index p = 0; p < a.cols(); ++p) {
      for (Eigen::Index q = 0; q < p; ++q) {
        const Number overlap = a.col(p).dot(a.col(q));
        if (!(std::abs(overlap) > 2 * tolerance * a.col(p).norm() * a.col(q).norm())) continue;
        Eigen::JacobiRotation<Number> turn;
        turned = turn.makeJacobi(a.col(p).squaredNorm(), overlap, a.col(q).squaredNorm()) || turned;
        a.applyOnTheRight(p, q, turn);
        v.applyOnTheRight(p, q, turn);
      }
    }
  }
  a.colwise().normalize();
  return a.lazyProduct(v.transpose());
}

Evaluation wasserstein(const Pair& x) {
  Evaluation result{x.error.squaredNorm(), 2 * x.error, Matrix::Identity(x.dim, x.dim)};
  if (x.target.cov.trace() == 0)
    return {result.value + x.estimate.cov.trace(), result.grad_mean, result.grad_cov};
  std::vector<Eigen::Index> order(x.dim);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater{},
                    [&](Eigen::Index i) { return x.estimate.cov(i, i) * x.target.cov(i, i); });
  const Factors s = factorise(x.estimate.cov(order, order), x.limits);
  if (x.estimate.cov == x.target.cov) return {result.value, result.grad_mean, Matrix::Zero(x.dim, x.dim)};
  Matrix rest = s.lower;
  if (const Matrix root = semidefinite_root(x.target.cov(order, order), x.limits); root.cols() < x.dim) {
    rest -= times(root, polar_factor(times(s.lower.transpose(), root)).transpose());
  } else {
    const Matrix t = factorise(x.target.cov(order, order), {}).lower;
    rest -= times(t, polar_factor(times(t.transpose(), s.lower)));
  }
  result.value += rest.squaredNorm();
  result.grad_cov(order, order) =
      Matrix(Matrix(rest.lazyProduct(s.inverse_lower)).selfadjointView<Eigen::Lower>());
  return result;
}

Evaluation chance(const Pair& x) {
  const Vector& t = x.target.mean;
  const Number variance = t.dot(x.estimate.cov * t);
  const Number margin = x.parameter - t.dot(x.estimate.mean);
  if (variance < 0) throw Fault{Status::not_positive_definite};
  if (variance == 0 && margin >= 0) return {0, Vector::Zero(x.dim), Matrix::Zero(x.dim, x.dim)};
  const Number z = margin / std::sqrt(variance);
  const Number log_density = -(z * z + std::log(2 * kPi)) / 2;
  const Number tail = std::erfc(std::abs(z) / std::numbers::sqrt2_v<Number>) / 2;
  Number log_cdf = z > 0 ? std::log1p(-tail) : std::log(tail);
  Number hazard = std::exp(log_density - log_cdf);
  if (z < -20) {  // Φ(z) = φ(z)/|z| × (1 − 1/z² + 3/z⁴ − …)
    Number series = 1;
    for (int k = 30; k > 0; --k) series = 1 - (2 * k - 1) * series / (z * z);
    hazard = -z / series;
    log_cdf = log_density - std::log(hazard);
  }
  return {-log_cdf, hazard / std::sqrt(variance) * t, hazard * z / (2 * variance) * t * t.transpose()};
}

Evaluation logdet(const Pair& x) {
  const Factors s = factorise(x.estimate.cov, x.limits);
  return {s.log_det, Vector::Zero(x.dim), s.inverse};
}

Evaluation trace(const Pair& x) {
  return {x.estimate.cov.trace(), Vector::Zero(x.dim), Matrix::Identity(x.dim, x.dim)};
}

Number parameter_gradient(std::string_view cost, const Pair& x) {
  if (cost == "chance") {  // The limit and tᵀm count only by their difference.
    const Number length = x.target.mean.squaredNorm();
    return length > 0 ? -chance(x).grad_mean.dot(x.target.mean) / length : 0;
  }
  if (cost != "huber" && cost != "student-t") return 0;
  const Number q = (factorise(x.estimate.cov + x.target.cov, x.limits).inverse_lower * x.error).squaredNorm();
  if (cost == "huber") return std::max<Number>(std::sqrt(q) - x.parameter, 0);
  const Number nu = x.parameter;
  const auto d = static_cast<Number>(x.dim);
  return (boost::math::digamma(nu / 2) - boost::math::digamma((nu + d) / 2) + d / nu + std::log1p(q / nu) -
          (nu + d) * q / nu / (nu + q)) /
         2;
}

/// Returns the cost and its gradients at the target, but not the gradient at its parameter.
Evaluation at_target(std::string_view cost, const Pair& x, bool wants_cov) {
  const Matrix zero = Matrix::Zero(x.dim, x.dim);
  const Evaluation own = evaluate(cost, x);
  const Matrix grad_outer = times(own.grad_mean, own.grad_mean.transpose());
  if (cost == "linear") return {own.value, x.estimate.mean, zero};
  if (cost == "logdet" || cost == "trace") return {own.value, own.grad_mean, zero};
  if (cost == "chance") {
    const Number length = x.target.mean.squaredNorm();
    const Number grad_variance = length > 0 ? own.grad_cov.trace() / length : 0;  // The gradient at tᵀS t
    return {
        own.value,
        2 * grad_variance * (x.estimate.cov * x.target.mean) - parameter_gradient(cost, x) * x.estimate.mean,
        zero};
  }
  if (!wants_cov) return {own.value, -own.grad_mean, zero};
  if (cost.ends_with("quadratic"))
    return {own.value, -own.grad_mean, -grad_outer / 2 - 2 * sandwich(own.grad_cov, x.estimate.cov)};
  if (cost.ends_with("kl")) cost = cost == "kl" ? "reverse-kl" : "kl";
  return evaluate(cost, {x.target, x.estimate, -x.error, x.parameter, x.limits});
}

}  // namespace

Evaluation evaluate_at_target(std::string_view cost, const Pair& pair, bool wants_cov) {
  Evaluation result = at_target(cost, pair, wants_cov);
  result.parameter_gradients = Vector::Constant(1, parameter_gradient(cost, pair));
  return result;
}

Evaluation evaluate(std::string_view cost, const Pair& pair) {
  static const std::map<std::string_view, Evaluation (*)(const Pair&)> kFormulas{
      {"linear", linear},
      {"quadratic", quadratic},
      {"expected-quadratic", expected_quadratic},
      {"nll", nll},
      {"student-t", student_t},
      {"huber", huber},
      {"kl", kl},
      {"reverse-kl", reverse_kl},
      {"bhattacharyya", bhattacharyya},
      {"hellinger", hellinger},
      {"wasserstein", wasserstein},
      {"chance", chance},
      {"logdet", logdet},
      {"trace", trace}};
  return kFormulas.at(cost)(pair);
}

}  // namespace fusegrad::engine::reference
