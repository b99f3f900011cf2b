/// A compiled expression: a list of operations that computes a cost and its gradients.
#pragma once

#include <cstdint>

#include "kernels/launch.hpp"

namespace fusegrad::kernels {

/// In the order of what they give. `a` and `b` are the operands, and `i` is the instruction's index. A part
/// is a built-in cost that the expression names. Its results are in their slots before the tape starts, so no
/// instruction has a `part_` operation.
enum class Op : std::uint8_t {
  // A number
  number,
  part_value,
  part_parameter_gradient,
  add,
  multiply,
  divide,
  chain,  ///< a b, but 0 if either is 0: a branch that is not taken passes on no gradient, even ∞.
  power,
  exp,
  log,
  sqrt,
  sin,
  cos,
  sinc,  ///< Derivative number b of sin(a)/a
  atan2,
  tanh,
  softplus,
  logistic,
  abs,
  sign,
  max,
  at_least,  ///< 1 if a ≥ b, and else 0
  dot,
  inner,         ///< trace(a b)
  inner_square,  ///< trace(aᵀb)
  log_det,       ///< Takes a factorisation
  log_det_square,

  // A vector
  mean,
  target_mean,
  error,
  part_grad_mean,
  unit,  ///< Along axis i
  add_vectors,
  scale_vector,
  apply,  ///< The matrix a times the vector b
  apply_square,
  solve,  ///< With a factor

  // A symmetric matrix
  cov,
  target_cov,
  part_grad_cov,
  identity,
  add_symmetric,
  scale_symmetric,
  outer,    ///< (a bᵀ + b aᵀ)/2
  inverse,  ///< Takes a factorisation
  symmetric_part,

  // A square matrix
  unpack,  ///< Takes a symmetric matrix
  add_square,
  scale_square,
  transpose,
  product,
  outer_square,
  inverse_square,

  // The factor of a symmetric matrix
  cholesky,
};

enum class Kind : std::uint8_t { number, vector, symmetric, square, factor };

constexpr Kind kind_of(Op op) {
  if (op < Op::mean) return Kind::number;
  if (op < Op::cov) return Kind::vector;
  if (op < Op::unpack) return Kind::symmetric;
  return op < Op::cholesky ? Kind::square : Kind::factor;
}

/// Numbers, vectors and matrices each have their own slots. `out` is never an operand's.
struct Instruction {
  Op op;
  int out;
  int a;
  int b;
  int i;
};

/// A built-in cost, with what it needs for one batch.
struct BuiltIn {
  int cost;  ///< A position in `costs()`
  double parameter;
  double offset;
  double offset_gradient;
  double default_target_variance;
};

/// Where part i leaves its value and its two gradients. Its parameter's gradient follows its value.
constexpr Slots slots_of_part(int part) { return {.number = 2 * part, .vector = part, .matrix = part}; }

/// A tape gives the gradients at the estimate, or else those at the target and the parameters. So do its
/// parts.
struct Tape {
  const Instruction* code;
  int length;
  const double* numbers;
  const BuiltIn* parts;
  int part_count;
  Slots counts;
  Slots results;                   ///< The cost and its two gradients
  const int* parameter_gradients;  ///< The slot of each
  bool parts_want_cov;
};

/// Instructions on numbers alone, and the slot of each result. A result with a negative slot is 0.
struct Routine {
  const Instruction* code;
  int length;
  const int* results;
};

/// A compiled model y = f(x), and its Jacobian J. Its first slots are its inputs: x, some extras such as dt,
/// the parameters and, for the way back, a loss's gradients at y and at J.
struct ModelTape {
  int axes;
  int extras;
  int parameters;
  int outputs;
  const double* numbers;
  Routine forward;   ///< Gives y, and then J row by row
  Routine backward;  ///< Gives the loss's gradients at x, the extras and the parameters

  [[nodiscard]] constexpr int first_parameter() const { return axes + extras; }
  [[nodiscard]] constexpr int first_gradient() const { return first_parameter() + parameters; }
};

/// The one extra of a motion is dt. Those of a measurement are its frame: a mount, and then a pose, both in
/// space.
inline constexpr int kFrameSize = 12;

}  // namespace fusegrad::kernels
