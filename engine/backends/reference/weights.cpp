/// Optimal weights by a plain path-following method. Without smoothing, it runs on a working set of distinct
/// members, which grows by whoever breaks the optimality condition most.
#include <algorithm>
#include <map>
#include <numeric>

#include <Eigen/LU>

#include "engine/backends/reference/group.hpp"
#include "kernels/ops/rules/weights/problem.hpp"

namespace fusegrad::engine::reference {
namespace {

using Members = std::vector<Eigen::Index>;

/// f(w), in coordinates where the average inverse covariance is I. Each row of `rows` is a flattened Yᵢ.
struct Objective {
  Objective(const std::vector<Matrix>& informations, Weights kind)
      : dim(informations.front().rows()),
        by_trace(kind == Weights::trace),
        rows(informations.size(), dim * dim) {
    const Matrix sum = std::accumulate(informations.begin() + 1, informations.end(), informations.front());
    whitener = factorise(sum / static_cast<Number>(informations.size()), {}).inverse_lower;
    for (Eigen::Index i = 0; i < rows.rows(); ++i)
      rows.row(i) = flat(whitener * informations[i] * whitener.transpose());
  }

  [[nodiscard]] Vector flat(const Matrix& a) const { return Vector::Map(a.data(), dim * dim); }
  [[nodiscard]] Matrix square(const Vector& a) const { return Matrix::Map(a.data(), dim, dim); }

  /// Sets P, and Q = −∂f/∂(Σ wY), from the weights of some members.
  void move_to(const Matrix& some, const Vector& weights) {
    p = factorise(square(some.transpose() * weights), {}).inverse;
    const Matrix root = p * whitener;
    q = by_trace ? Matrix(root * root.transpose() / (whitener.transpose() * root).trace()) : Matrix(p / dim);
  }

  /// The second derivative of f with respect to Σ wY, applied to Z.
  [[nodiscard]] Matrix curvature(const Matrix& z) const {
    const Matrix half = p * z * q;
    return by_trace ? Matrix(half + half.transpose() - q.cwiseProduct(z).sum() * q) : half;
  }

  /// Row i is the curvature applied to Yᵢ, so that the Hessian is `some` times its transpose.
  [[nodiscard]] Matrix bent(const Matrix& some) const {
    Matrix result(some.rows(), some.cols());
    for (Eigen::Index i = 0; i < some.rows(); ++i) result.row(i) = flat(curvature(square(some.row(i))));
    return result;
  }

  /// (H + diag(d))⁻¹ b. Woodbury's identity is safe only while d stays away from 0, which smoothing ensures.
  [[nodiscard]] Matrix solve(const Matrix& some, const Vector& d, const Matrix& b, bool smoothed) const {
    const Matrix other = bent(some);
    if (!smoothed || some.rows() <= some.cols()) {
      return Matrix(some * other.transpose() + Matrix(d.asDiagonal())).partialPivLu().solve(b);
    }
    const Matrix scaled = d.cwiseInverse().asDiagonal() * some;
    const Matrix first = d.cwiseInverse().asDiagonal() * b;
    const Matrix inner = Matrix::Identity(some.cols(), some.cols()) + other.transpose() * scaled;
    return first - scaled * inner.partialPivLu().solve(Matrix(other.transpose() * first));
  }

  Eigen::Index dim;
  bool by_trace;
  Matrix rows;
  Matrix whitener;
  Matrix p;
  Matrix q;
};

/// Minimises f(w) + Σ w − floor × Σ log w over some members, and scales the weights to sum to 1.
Vector follow_path(Objective& f, const Matrix& some, Number floor, bool smoothed) {
  const auto n = static_cast<Number>(some.rows());
  Vector w = Vector::Constant(some.rows(), 1 / n + floor);
  Vector z = Vector::Ones(some.rows());
  for (int iteration = 0, converged = 0; iteration < 300 && converged < 6; ++iteration) {
    f.move_to(some, w);
    const Vector excess = (some * f.flat(f.q)).array() - 1;
    const Number gap = w.dot(z) / n;
    const Number goal = std::max({floor, gap / 5, std::min(gap, w.dot((excess + z).cwiseAbs()) / n / 5)});
    const Vector dw = f.solve(some, z.cwiseQuotient(w), excess + goal * w.cwiseInverse(), smoothed);
    const Vector dz = (goal - z.array() * dw.array()) / w.array() - z.array();
    const Number fall = std::max((-dw.cwiseQuotient(w)).maxCoeff(), (-dz.cwiseQuotient(z)).maxCoeff());
    const Number length = fall > 0.9L ? 0.9L / fall : 1;
    w += length * dw;
    z += length * dz;
    if (gap < 2 * floor && dw.cwiseQuotient(w).cwiseAbs().maxCoeff() < 1e-3L) ++converged;
  }
  for (Eigen::Index i = 0; !smoothed && i < w.size(); ++i) {
    if (z[i] > 1e-6L && w[i] * f.p.cwiseProduct(f.square(some.row(i))).sum() < 1e-11L) w[i] = 0;
  }
  return w / w.sum();
}

/// For each member, the first with the same information.
Members first_twins(const Matrix& rows) {
  std::map<std::vector<Number>, Eigen::Index> seen;
  Members first;
  for (Eigen::Index i = 0; i < rows.rows(); ++i) {
    first.push_back(seen.try_emplace({rows.row(i).begin(), rows.row(i).end()}, i).first->second);
  }
  return first;
}

Vector count_twins(const Members& first) {
  Vector counts = Vector::Zero(static_cast<Eigen::Index>(first.size()));
  for (const Eigen::Index i : first) ++counts[i];
  return counts(first);
}

/// (H + diag(μ/w²))⁻¹ b, without the directions in which that matrix is singular. With a little more on the
/// diagonal, E = extra × inverse is 1 in those directions and near 0 in all others.
Vector solve_beside_ties(const Objective& f, const Matrix& some, const Vector& w, Number smoothing,
                         Vector b) {
  const Vector extra = Number{kernels::kTieCurvature} * w.cwiseInverse();
  const Vector diagonal = extra + smoothing * w.cwiseAbs2().cwiseInverse();
  const auto inverse_times = [&](const Vector& x) -> Vector { return f.solve(some, diagonal, x, true); };
  const auto e_times = [&](const Vector& x) -> Vector { return extra.cwiseProduct(inverse_times(x)); };
  for (int pass = 0; pass < 4; ++pass) b -= e_times(e_times(e_times(b)));
  Vector series = b;  // (I − E)⁻¹ b
  for (int power = 1; power < 4; ++power) series = b + e_times(series);
  return inverse_times(series);
}

}  // namespace

Vector optimal_weights(const std::vector<Matrix>& informations, const Fusion& fusion) {
  Objective f(informations, fusion.weights);
  if (fusion.smoothing > 0) return follow_path(f, f.rows, fusion.smoothing, true);

  // The average of all stands in as one more candidate, so that the working set observes every axis.
  const Eigen::Index n = f.rows.rows();
  Matrix some = f.rows.colwise().mean();
  Members working;
  const Members first = first_twins(f.rows);
  Vector weights;
  while (true) {
    weights = follow_path(f, some, 1e-18L, false);
    f.move_to(some, weights);
    Vector shares = f.rows * f.flat(f.q);
    shares(working).setZero();
    for (Eigen::Index i = 0; i < n; ++i) shares[i] = shares[first[i]];
    Eigen::Index best = 0;
    if (!(shares.maxCoeff(&best) > 1 + 1e-15L)) break;
    working.push_back(first[best]);
    some.conservativeResize(some.rows() + 1, Eigen::NoChange);
    some.bottomRows(1) = f.rows.row(best);
  }
  Vector own = Vector::Zero(n);
  own(working) = weights.tail(working.size());
  return Vector(own(first)).cwiseQuotient(count_twins(first)).array() + weights[0] / static_cast<Number>(n);
}

std::vector<Matrix> through_weights(const std::vector<Matrix>& informations, const Fusion& fusion,
                                    const Vector& weights, const Vector& grad_weights) {
  Objective f(informations, fusion.weights);
  f.move_to(f.rows, weights);
  const bool smoothed = fusion.smoothing > 0;
  const Vector shares = f.rows * f.flat(f.q);
  Members moving;
  for (Eigen::Index i = 0; i < weights.size(); ++i) {
    if (smoothed || (weights[i] > 0 && shares[i] > 1 - 1e-9L)) moving.push_back(i);
  }
  const Vector w = weights(moving);
  const Vector grad_w = grad_weights(moving);
  Vector response = Vector::Zero(weights.size());
  response(moving) = solve_beside_ties(f, f.rows(moving, Eigen::indexing::all), w, fusion.smoothing,
                                       grad_w.array() - w.dot(grad_w) / w.sum());
  const Matrix fall = f.curvature(f.square(f.rows.transpose() * response));
  std::vector<Matrix> gradients;
  gradients.reserve(informations.size());
  for (Eigen::Index i = 0; i < weights.size(); ++i) {
    gradients.emplace_back(f.whitener.transpose() * (response[i] * f.q - weights[i] * fall) * f.whitener);
  }
  return gradients;
}

}  // namespace fusegrad::engine::reference
