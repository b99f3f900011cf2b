/// The reference back end's formulas. Where they find a bad item they throw `Fault`, and the back end
/// turns that into the item's status.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include <Eigen/Core>

#include "kernels/jobs.hpp"

namespace fusegrad::engine::reference {

using Number = long double;
using Vector = Eigen::Matrix<Number, Eigen::Dynamic, 1>;
using Matrix = Eigen::Matrix<Number, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

struct Fault {
  Status reason;
};

/// The precision that the caller asked for, which decides what is singular and what overflows.
struct Limits {
  Number unit_roundoff;
  Number largest;
};

struct Gaussian {
  Vector mean;
  Matrix cov;
};

struct Evaluation {
  Number value;
  Vector grad_mean;
  Matrix grad_cov;
  Vector parameter_gradients{};  ///< Only with the gradients at a target
  Number grad_weight = 0;        ///< Only for a member whose weight was given
};

// Each of these is compiled once, which an Eigen expression in its place would not be.
Matrix times(const Matrix& a, const Matrix& b);
Matrix sandwich(const Matrix& a, const Matrix& x);  ///< A X Aᵀ
Matrix symmetric_part(const Matrix& a);

inline Matrix number(Number value) { return Matrix::Constant(1, 1, value); }

/// A variance below 0 by more than rounding, beside its `scale`, shows that an input was no covariance.
Matrix clamped(Matrix cov, const Vector& scale);

/// Checks an estimate and makes it symmetric. An unmeasured axis, if allowed, comes back with mean 0,
/// variance ∞ and zeros beside it.
Gaussian screen(Gaussian raw, bool allow_unmeasured);

/// A = L Lᵀ.
struct Factors {
  Matrix lower;
  Matrix inverse_lower;
  Matrix inverse;
  Number log_det;
};

Factors factorise(const Matrix& a, const Limits& limits);

/// R with A = R Rᵀ, and as many columns as A has rank.
Matrix semidefinite_root(const Matrix& a, const Limits& limits);

using Axes = std::vector<Eigen::Index>;

/// 0, 1 and so on.
Axes first_axes(Eigen::Index count);

Axes measured_axes(const Matrix& cov);

/// The inverse of one block, with zeros around it.
Matrix invert_block(const Matrix& a, const Axes& axes, const Limits& limits);

/// An estimate (m, S) and its target (t, T).
struct Pair {
  const Gaussian& estimate;
  const Gaussian& target;
  Vector error;
  Number parameter;
  const Limits& limits;
  Eigen::Index dim = error.size();
};

Evaluation evaluate(std::string_view cost, const Pair& pair);

/// Evaluates a built-in cost, with its gradients at the target and at the cost's parameter.
Evaluation evaluate_at_target(std::string_view cost, const Pair& pair, bool wants_cov);

/// `parts` has the results of the built-in costs that the tape names. The result has the gradients
/// at `gradient_count` parameters.
Evaluation interpret(const kernels::Tape& tape, const Pair& pair, std::span<const Evaluation> parts,
                     std::size_t gradient_count);

/// Into (−π, π].
Number wrap(Number angle);
Vector wrap_angles(Vector values, const kernels::Screen& screen);

}  // namespace fusegrad::engine::reference
