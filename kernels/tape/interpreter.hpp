/// Runs a tape on one estimate in each lane, in the vocabulary that the built-in costs are written in.
#pragma once

#include <new>

#include "kernels/linalg/elimination.hpp"
#include "kernels/ops/costs/cost.hpp"
#include "kernels/tape/functions.hpp"

namespace fusegrad::kernels {

template <class Lane, class Dim>
class Interpreter {
 public:
  /// `scratch` has the tape's slots.
  FUSEGRAD_KERNEL Interpreter(const Tape& tape, Lane* scratch)
      : tape_(tape),
        numbers_(scratch),
        vectors_(numbers_ + tape.counts.number),
        matrices_(vectors_ + tape.counts.vector * kVectorSize) {}

  /// Puts a part's results in their slots, and returns its status.
  [[nodiscard]] FUSEGRAD_KERNEL Lane set_part(int part, const Evaluation<Lane, Dim>& result) const {
    const Slots slots = slots_of_part(part);
    numbers_[slots.number] = result.value;
    new (&vector(slots.vector)) Vec(result.grad_mean);
    new (&symmetric(slots.matrix)) Sym(result.grad_cov);
    return result.status;
  }

  [[nodiscard]] FUSEGRAD_KERNEL Lane& number(int slot) const { return numbers_[slot]; }

  /// `status` is that of the parts.
  [[nodiscard]] FUSEGRAD_NOINLINE Evaluation<Lane, Dim> run(const Pair<Lane, Dim>& x, Lane status) const {
    const Tape& tape = tape_;
    for (int k = 0; k < tape.length; ++k) {
      const Instruction now = tape.code[k];
      switch (kind_of(now.op)) {
        case Kind::number: numbers_[now.out] = make_number(now, status); break;
        case Kind::vector: new (&vector(now.out)) Vec(make_vector(now, x)); break;
        case Kind::symmetric: new (&symmetric(now.out)) Sym(make_symmetric(now, x)); break;
        case Kind::square: new (&square(now.out)) Full(make_square(now, status)); break;
        case Kind::factor:
          status = first_fault(status, (new (&factor(now.out)) Factor(symmetric(now.a)))->status());
          break;
      }
    }
    return {.value = numbers_[tape.results.number],
            .grad_mean = vector(tape.results.vector),
            .grad_cov = symmetric(tape.results.matrix),
            .status = status};
  }

 private:
  using Vec = Vector<Lane, Dim>;
  using Sym = Symmetric<Lane, Dim>;
  using Full = Square<Lane, Dim>;
  using Factor = Cholesky<Lane, Dim>;

  static constexpr std::size_t kVectorSize = vector_slot_size(Dim::kCapacity);
  static constexpr std::size_t kMatrixSize = matrix_slot_size(Dim::kCapacity);
  static_assert(sizeof(Vec) <= kVectorSize * sizeof(Lane));
  static_assert(sizeof(Full) <= kMatrixSize * sizeof(Lane) && sizeof(Factor) <= kMatrixSize * sizeof(Lane));

  template <class Matrix>
  [[nodiscard]] FUSEGRAD_KERNEL Matrix& matrix(int slot) const {
    return *reinterpret_cast<Matrix*>(matrices_ + slot * kMatrixSize);
  }
  [[nodiscard]] FUSEGRAD_KERNEL Vec& vector(int slot) const {
    return *reinterpret_cast<Vec*>(vectors_ + slot * kVectorSize);
  }
  [[nodiscard]] FUSEGRAD_KERNEL Sym& symmetric(int slot) const { return matrix<Sym>(slot); }
  [[nodiscard]] FUSEGRAD_KERNEL Full& square(int slot) const { return matrix<Full>(slot); }
  [[nodiscard]] FUSEGRAD_KERNEL Factor& factor(int slot) const { return matrix<Factor>(slot); }

  FUSEGRAD_KERNEL Lane make_number(const Instruction& now, Lane& status) const {
    switch (now.op) {
      case Op::number: return constant<Lane>(tape_.numbers[now.i]);
      case Op::add: return numbers_[now.a] + numbers_[now.b];
      case Op::multiply: return numbers_[now.a] * numbers_[now.b];
      case Op::dot: return dot(vector(now.a), vector(now.b));
      case Op::inner: return dot(symmetric(now.a), symmetric(now.b));
      case Op::inner_square: return dot(square(now.a), square(now.b));
      case Op::log_det: return factor(now.a).log_det();
      case Op::log_det_square: {
        const auto inverted = invert(square(now.a));
        status = first_fault(status, inverted.status);
        return inverted.log_det;
      }
      default: return function_of(now.op, numbers_[now.a], numbers_[now.b]);
    }
  }

  [[nodiscard]] FUSEGRAD_KERNEL Vec make_vector(const Instruction& now, const Pair<Lane, Dim>& x) const {
    switch (now.op) {
      case Op::mean: return narrow<Lane>(x.mean);
      case Op::target_mean: return narrow<Lane>(x.target_mean);
      case Op::error: return x.error;
      case Op::add_vectors: return vector(now.a) + vector(now.b);
      case Op::scale_vector: return numbers_[now.a] * vector(now.b);
      case Op::apply: return symmetric(now.a) * vector(now.b);
      case Op::apply_square: return square(now.a) * vector(now.b);
      case Op::solve: return factor(now.a).solve(vector(now.b)).x;
      default: return unit_vector<Lane>(x.dim, now.i);
    }
  }

  [[nodiscard]] FUSEGRAD_KERNEL Sym make_symmetric(const Instruction& now, const Pair<Lane, Dim>& x) const {
    switch (now.op) {
      case Op::cov: return x.cov;
      case Op::target_cov: return x.target_cov;
      case Op::add_symmetric: return symmetric(now.a) + symmetric(now.b);
      case Op::scale_symmetric: return numbers_[now.a] * symmetric(now.b);
      case Op::outer: return outer(vector(now.a), vector(now.b));
      case Op::inverse: return factor(now.a).inverse();
      case Op::symmetric_part: return 0.5F * plus_transposed(square(now.a));
      default: return identity<Lane>(x.dim);
    }
  }

  FUSEGRAD_KERNEL Full make_square(const Instruction& now, Lane& status) const {
    switch (now.op) {
      case Op::unpack: return full(symmetric(now.a));
      case Op::add_square: return square(now.a) + square(now.b);
      case Op::scale_square: return numbers_[now.a] * square(now.b);
      case Op::transpose: return full(transposed(square(now.a)));
      case Op::product: return product(square(now.a), square(now.b));
      case Op::outer_square: return full_outer(vector(now.a), vector(now.b));
      default: {
        const auto inverted = invert(square(now.a));
        status = first_fault(status, inverted.status);
        return inverted.inverse;
      }
    }
  }

  const Tape& tape_;
  Lane* numbers_;
  Lane* vectors_;
  Lane* matrices_;
};

}  // namespace fusegrad::kernels
