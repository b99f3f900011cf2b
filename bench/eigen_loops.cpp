#include "eigen_loops.hpp"

#include <cmath>
#include <numbers>
#include <stdexcept>

#include <Eigen/Dense>

namespace fusegrad::bench {
namespace {

template <int D>
struct Loops {
  using Vector = Eigen::Matrix<double, D, 1>;
  using Matrix = Eigen::Matrix<double, D, D>;

  /// Returns the determinant. Up to d = 3 cofactors are quickest. Beyond, inverting the Cholesky factor by
  /// whole columns, which vectorise, is several times quicker than `llt().solve(Identity)`.
  [[gnu::always_inline]] static double invert(const double* entries, Matrix& inverse) {
    const Eigen::Map<const Matrix> a(entries);
    if constexpr (D <= 3) {
      inverse = a.inverse();
      return a.determinant();
    } else {
      const Eigen::LLT<Matrix> llt(a);
      const Matrix& factor = llt.matrixLLT();
      const Vector scales = factor.diagonal().cwiseInverse();
      Matrix root;  // L⁻ᵀ, so that the inverse is root rootᵀ
#pragma GCC unroll 12
      for (int j = 0; j < D; ++j) {
        Vector rest = Vector::Unit(j);
#pragma GCC unroll 12
        for (int earlier = 0; earlier < j; ++earlier) rest -= factor(j, earlier) * root.col(earlier);
        root.col(j) = scales[j] * rest;
      }
#pragma GCC unroll 12
      for (int j = 0; j < D; ++j) {
        Vector sum = root(j, j) * root.col(j);
#pragma GCC unroll 12
        for (int later = j + 1; later < D; ++later) sum += root(j, later) * root.col(later);
        inverse.col(j) = sum;
      }
      return std::pow(factor.diagonal().prod(), 2);
    }
  }

  static void kl(const Estimates<>& estimates, const Targets<>& targets, Gradients<>& out) {
    for (std::size_t i = 0; i < out.cost.size(); ++i) {
      const std::size_t vector = i * D;
      const std::size_t matrix = i * D * D;
      Matrix s_inverse;
      Matrix t_inverse;
      const double ratio =
          invert(&targets.cov[matrix], t_inverse) / invert(&estimates.cov[matrix], s_inverse);
      const Vector e = Vector::Map(&estimates.mean[vector]) - Vector::Map(&targets.mean[vector]);
      const Vector grad_mean = t_inverse * e;
      const double trace = t_inverse.cwiseProduct(Matrix::Map(&estimates.cov[matrix])).sum();
      out.cost[i] = (trace + grad_mean.dot(e) - D + std::log(ratio)) / 2;
      Vector::Map(&out.grad_mean[vector]) = grad_mean;
      Matrix::Map(&out.grad_cov[matrix]) = 0.5 * (t_inverse - s_inverse);
    }
  }

  /// With T = R Rᵀ and Rᵀ S R = V Λ Vᵀ, the map from S to T is R V Λ^-½ Vᵀ Rᵀ.
  static void wasserstein(const Estimates<>& estimates, const Targets<>& targets, Gradients<>& out) {
    Eigen::SelfAdjointEigenSolver<Matrix> spectrum;
    for (std::size_t i = 0; i < out.cost.size(); ++i) {
      const auto s = Matrix::Map(&estimates.cov[i * D * D]);
      const auto t = Matrix::Map(&targets.cov[i * D * D]);
      const Matrix root = t.llt().matrixL();
      const Matrix seen_from_target = root.transpose() * Matrix(s * root);
      D <= 3 ? spectrum.computeDirect(seen_from_target) : spectrum.compute(seen_from_target);
      const Vector sigmas = spectrum.eigenvalues().cwiseSqrt();
      const Matrix axes = root * spectrum.eigenvectors();
      const Vector e = Vector::Map(&estimates.mean[i * D]) - Vector::Map(&targets.mean[i * D]);
      out.cost[i] = e.dot(e) + s.trace() + t.trace() - 2 * sigmas.sum();
      Vector::Map(&out.grad_mean[i * D]) = 2 * e;
      Matrix::Map(&out.grad_cov[i * D * D]).noalias() =
          Matrix::Identity() - Matrix(axes * sigmas.cwiseInverse().asDiagonal()) * axes.transpose();
    }
  }

  static void information(const Estimates<>& estimates, Fused<>& out) {
    for (std::size_t group = 0; group < out.count.size(); ++group) {
      Matrix information = Matrix::Zero();
      Vector information_vector = Vector::Zero();
      Matrix inverse;
      for (std::size_t i = group * kGroupSize; i < (group + 1) * kGroupSize; ++i) {
        invert(&estimates.cov[i * D * D], inverse);
        information += inverse;
        information_vector.noalias() += inverse * Vector::Map(&estimates.mean[i * D]);
      }
      invert(information.data(), inverse);
      Vector::Map(&out.mean[group * D]).noalias() = inverse * information_vector;
      Matrix::Map(&out.cov[group * D * D]) = inverse;
    }
  }

  /// With the target at 0, the cost's gradients are P⁻¹x and ½ (P⁻¹ − P⁻¹x xᵀP⁻¹), so P cancels where it can.
  template <int Members = kGroupSize>
  static void through(const Estimates<>& estimates, Gradients<>& out) {
    for (std::size_t first = 0; first < out.cost.size(); first += Members) {
      Matrix inverses[Members];
      Matrix information = Matrix::Zero();
      Vector information_vector = Vector::Zero();
      for (std::size_t i = first; Matrix & y : inverses) {
        invert(&estimates.cov[i * D * D], y);
        information += y;
        information_vector.noalias() += y * Vector::Map(&estimates.mean[i++ * D]);
      }
      Matrix p;
      const double log_det = -std::log(invert(information.data(), p));
      const Vector x = p * information_vector;
      for (std::size_t i = first; const Matrix& y : inverses) {
        const Vector grad_mean = y * x;
        const Matrix lean = grad_mean * (y * (Vector::Map(&estimates.mean[i * D]) - x / 2)).transpose();
        Vector::Map(&out.grad_mean[i * D]) = grad_mean;
        Matrix::Map(&out.grad_cov[i * D * D]) = 0.5 * (Matrix(Matrix(y * p) * y) - lean - lean.transpose());
        out.cost[i++] = (x.dot(information_vector) + log_det + D * std::log(2 * std::numbers::pi)) / 2;
      }
    }
  }
};

template <class Action>
void with_loops(int dim, const Action& action) {
  switch (dim) {
    case 2: return action(Loops<2>{});
    case 3: return action(Loops<3>{});
    case 4: return action(Loops<4>{});
    case 6: return action(Loops<6>{});
    case 9: return action(Loops<9>{});
    case 12: return action(Loops<12>{});
    case 15: return action(Loops<15>{});
    case 32: return action(Loops<32>{});
    case 48: return action(Loops<48>{});
    default: throw std::invalid_argument("there is no Eigen loop for this dimension");
  }
}

}  // namespace

void eigen_kl(const Estimates<>& estimates, const Targets<>& targets, Gradients<>& out) {
  with_loops(estimates.dim, [&](auto loops) { loops.kl(estimates, targets, out); });
}

void eigen_wasserstein(const Estimates<>& estimates, const Targets<>& targets, Gradients<>& out) {
  with_loops(estimates.dim, [&](auto loops) { loops.wasserstein(estimates, targets, out); });
}

void eigen_information(const Estimates<>& estimates, Fused<>& out) {
  with_loops(estimates.dim, [&](auto loops) { loops.information(estimates, out); });
}

void eigen_through(const Estimates<>& estimates, Gradients<>& out) {
  with_loops(estimates.dim, [&](auto loops) { loops.through(estimates, out); });
}

void eigen_through_five(const Estimates<>& estimates, Gradients<>& out) {
  Loops<3>::through<5>(estimates, out);
}

}  // namespace fusegrad::bench
