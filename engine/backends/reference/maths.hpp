/// The reference back end's formulas. Where they find a bad item they throw `Fault`, and the back end
/// turns that into the item's status.
#pragma once

#include <functional>
#include <string_view>

#include <Eigen/Core>

#include "kernels/tape/tape.hpp"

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
};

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

/// `part` gives the results of a built-in cost that the tape names.
Evaluation interpret(const kernels::Tape& tape, const Pair& pair, const std::function<Evaluation(int)>& part);

/// Into (−π, π].
Number wrap(Number angle);

}  // namespace fusegrad::engine::reference
