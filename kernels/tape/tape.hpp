/// A compiled expression: a list of operations that computes a cost and its gradients.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/jobs.hpp"

namespace fusegrad::kernels {

/// In the order of what they give. `a` and `b` are the operands, and `i` is the instruction's index. A part
/// is a built-in cost that the expression names.
enum class Op : std::uint8_t {
  // A number
  number,
  part_value,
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
  log_det,       ///< Of a factor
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
  inverse,  ///< Of a factor
  symmetric_part,

  // A square matrix
  unpack,  ///< Of a symmetric one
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

/// A slot of each sort: how many a tape uses, or where it leaves the cost and its two gradients.
struct Slots {
  int number;
  int vector;
  int matrix;
};

struct Tape {
  const Instruction* code;
  int length;
  const double* numbers;
  Slots counts;
  Slots results;
};

// The lanes in a slot for arrays of this capacity, with some for what they keep beside their entries.
constexpr std::size_t vector_room(std::size_t capacity) { return capacity + 1; }
constexpr std::size_t matrix_room(std::size_t capacity) { return capacity * (capacity + 1) + 5; }

constexpr std::size_t tape_room(const Slots& counts, std::size_t capacity) {
  return counts.number + counts.vector * vector_room(capacity) + counts.matrix * matrix_room(capacity);
}

template <class Real>
struct TapeJob : CostJob<Real> {
  Tape tape;
  GradientRows<Real> parts;  ///< Part i's results start at row `i * count`.
};

}  // namespace fusegrad::kernels
