#include <cmath>
#include <numbers>
#include <vector>

#include <Eigen/LU>
#include <boost/math/quadrature/gauss.hpp>

#include "engine/backends/reference/model.hpp"

namespace fusegrad::engine::reference {
namespace {

using kernels::Instruction;
using kernels::Kind;
using kernels::Op;

/// sin(a)/a is the integral of cos(a t) over t from 0 to 1, and so its derivatives are those of tⁿ cos(a t +
/// n π/2).
Number sinc(Number a, int order) {
  const auto integrand = [&](Number t) {
    return std::pow(t, order) * std::cos(a * t + order * std::numbers::pi_v<Number> / 2);
  };
  if (std::abs(a) < 4) return boost::math::quadrature::gauss<Number, 15>::integrate(integrand, 0, 1);
  return (std::sin(a + order * std::numbers::pi_v<Number> / 2) -
          (order > 0 ? order * sinc(a, order - 1) : 0)) /
         a;
}

/// Vectors are matrices of one column here, and a factor is the matrix itself.
class Machine {
 public:
  Machine(const kernels::Tape& tape, const Pair& x, std::span<const Evaluation> parts)
      : tape_(tape),
        x_(x),
        numbers_(tape.counts.number),
        vectors_(tape.counts.vector),
        matrices_(tape.counts.matrix) {
    for (int k = 0; const Evaluation& part : parts) {
      const kernels::Slots slots = kernels::slots_of_part(k++);
      numbers_[slots.number] = part.value;
      numbers_[slots.number + 1] = part.parameter_gradients.sum();
      vectors_[slots.vector] = part.grad_mean;
      matrices_[slots.matrix] = part.grad_cov;
    }
  }

  Evaluation run(std::size_t gradient_count) {
    for (const Instruction& now : std::span(tape_.code, tape_.length)) {
      switch (kind_of(now.op)) {
        case Kind::number: numbers_[now.out] = number(now); break;
        case Kind::vector: vectors_[now.out] = vector(now); break;
        default: matrices_[now.out] = matrix(now);
      }
    }
    Evaluation result{numbers_[tape_.results.number], vectors_[tape_.results.vector],
                      matrices_[tape_.results.matrix], Vector(gradient_count)};
    for (Eigen::Index k = 0; k < result.parameter_gradients.size(); ++k)
      result.parameter_gradients[k] = numbers_[tape_.parameter_gradients[k]];
    return result;
  }

 private:
  [[nodiscard]] Matrix inverse_of_square(const Matrix& a) const {
    const Matrix inverse = a.partialPivLu().inverse();
    const Number condition = a.cwiseProduct(inverse.transpose()).cwiseAbs().sum();
    if (!(100 * x_.limits.unit_roundoff * condition < 1)) throw Fault{Status::not_positive_definite};
    return inverse;
  }

  [[nodiscard]] Number number(const Instruction& now) const {
    switch (now.op) {
      case Op::number: return tape_.numbers[now.i];
      case Op::dot: return vectors_[now.a].cwiseProduct(vectors_[now.b]).sum();
      case Op::inner:
      case Op::inner_square: return matrices_[now.a].cwiseProduct(matrices_[now.b]).sum();
      case Op::log_det: return factorise(matrices_[now.a], x_.limits).log_det;
      case Op::log_det_square:
        return -std::log(inverse_of_square(matrices_[now.a]).partialPivLu().determinant());
      default: return function_of(now.op, numbers_[now.a], numbers_[now.b]);
    }
  }

  [[nodiscard]] Matrix vector(const Instruction& now) const {
    switch (now.op) {
      case Op::mean: return x_.estimate.mean;
      case Op::target_mean: return x_.target.mean;
      case Op::error: return x_.error;
      case Op::unit: return Vector::Unit(x_.dim, now.i);
      case Op::add_vectors: return vectors_[now.a] + vectors_[now.b];
      case Op::scale_vector: return numbers_[now.a] * vectors_[now.b];
      case Op::solve: return factorise(matrices_[now.a], x_.limits).inverse.lazyProduct(vectors_[now.b]);
      default: return matrices_[now.a].lazyProduct(vectors_[now.b]);
    }
  }

  [[nodiscard]] Matrix matrix(const Instruction& now) const {
    switch (now.op) {
      case Op::cov: return x_.estimate.cov;
      case Op::target_cov: return x_.target.cov;
      case Op::identity: return Matrix::Identity(x_.dim, x_.dim);
      case Op::add_symmetric:
      case Op::add_square: return matrices_[now.a] + matrices_[now.b];
      case Op::scale_symmetric:
      case Op::scale_square: return numbers_[now.a] * matrices_[now.b];
      case Op::outer: return symmetric_part(vectors_[now.a].lazyProduct(vectors_[now.b].transpose()));
      case Op::outer_square: return vectors_[now.a].lazyProduct(vectors_[now.b].transpose());
      case Op::inverse: return factorise(matrices_[now.a], x_.limits).inverse;
      case Op::inverse_square: return inverse_of_square(matrices_[now.a]);
      case Op::symmetric_part: return symmetric_part(matrices_[now.a]);
      case Op::transpose: return matrices_[now.a].transpose();
      case Op::product: return matrices_[now.a].lazyProduct(matrices_[now.b]);
      default: return matrices_[now.a];
    }
  }

  const kernels::Tape& tape_;
  const Pair& x_;
  std::vector<Number> numbers_;
  std::vector<Matrix> vectors_;
  std::vector<Matrix> matrices_;
};

}  // namespace

Number function_of(Op op, Number a, Number b) {
  switch (op) {
    case Op::add: return a + b;
    case Op::multiply: return a * b;
    case Op::divide: return a / b;
    case Op::chain: return a == 0 || b == 0 ? 0 : a * b;
    case Op::power: return std::pow(a, b);
    case Op::exp: return std::exp(a);
    case Op::log: return std::log(a);
    case Op::sqrt: return std::sqrt(a);
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::sinc: return sinc(a, static_cast<int>(b));
    case Op::atan2: return std::atan2(a, b);
    case Op::tanh: return std::tanh(a);
    case Op::softplus: return a > 100 ? a : std::log1p(std::exp(a));
    case Op::logistic: return 1 / (1 + std::exp(-a));
    case Op::abs: return std::abs(a);
    case Op::sign: return a == 0 ? 0 : a / std::abs(a);
    case Op::max: return std::isnan(a + b) ? a + b : std::max(a, b);
    default: return a >= b ? 1 : 0;
  }
}

Evaluation interpret(const kernels::Tape& tape, const Pair& pair, std::span<const Evaluation> parts,
                     std::size_t gradient_count) {
  return Machine(tape, pair, parts).run(gradient_count);
}

}  // namespace fusegrad::engine::reference
