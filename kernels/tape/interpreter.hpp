/// Runs a tape on one estimate in each lane, in the vocabulary that the built-in costs are written in.
#pragma once

#include <new>

#include "kernels/linalg/elimination.hpp"
#include "kernels/steps/evaluate.hpp"
#include "kernels/tape/functions.hpp"

namespace fusegrad::kernels {

template <class Lane, class Dim>
class Interpreter {
 public:
  /// `room` has `tape_room` lanes.
  FUSEGRAD_KERNEL Interpreter(const TapeJob<RealOf<Lane>>& job, Index first, Lane* room)
      : job_(job),
        rows_(rows_from<Lane>(first, job.count)),
        numbers_(room),
        vectors_(numbers_ + job.tape.counts.number),
        matrices_(vectors_ + job.tape.counts.vector * kVectorRoom) {}

  FUSEGRAD_KERNEL Evaluation<Lane, Dim> operator()(const Pair<Lane, Dim>& x) const {
    const Tape& tape = job_.tape;
    Lane status{};
    for (int k = 0; k < tape.length; ++k) {
      const Instruction now = tape.code[k];
      switch (kind_of(now.op)) {
        case Kind::number: numbers_[now.out] = make_number(now, status); break;
        case Kind::vector: new (&vector(now.out)) Vec(make_vector(now, x)); break;
        case Kind::symmetric: new (&symmetric(now.out)) Sym(make_symmetric(now, x)); break;
        case Kind::square: new (&square(now.out)) Full(make_square(now, x.dim, status)); break;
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

  static constexpr std::size_t kVectorRoom = vector_room(Dim::kCapacity);
  static constexpr std::size_t kMatrixRoom = matrix_room(Dim::kCapacity);
  static_assert(sizeof(Vec) <= kVectorRoom * sizeof(Lane));
  static_assert(sizeof(Full) <= kMatrixRoom * sizeof(Lane) && sizeof(Factor) <= kMatrixRoom * sizeof(Lane));

  template <class Matrix>
  [[nodiscard]] FUSEGRAD_KERNEL Matrix& matrix(int slot) const {
    return *reinterpret_cast<Matrix*>(matrices_ + slot * kMatrixRoom);
  }
  [[nodiscard]] FUSEGRAD_KERNEL Vec& vector(int slot) const {
    return *reinterpret_cast<Vec*>(vectors_ + slot * kVectorRoom);
  }
  [[nodiscard]] FUSEGRAD_KERNEL Sym& symmetric(int slot) const { return matrix<Sym>(slot); }
  [[nodiscard]] FUSEGRAD_KERNEL Full& square(int slot) const { return matrix<Full>(slot); }
  [[nodiscard]] FUSEGRAD_KERNEL Factor& factor(int slot) const { return matrix<Factor>(slot); }

  [[nodiscard]] FUSEGRAD_KERNEL std::size_t first_row_of(int part) const {
    return static_cast<std::size_t>(part) * job_.count;
  }

  FUSEGRAD_KERNEL Lane make_number(const Instruction& now, Lane& status) const {
    switch (now.op) {
      case Op::number: return constant<Lane>(job_.tape.numbers[now.i]);
      case Op::part_value:
        status = first_fault(status, gather<Lane>(job_.parts.status + first_row_of(now.i), rows_));
        return gather<Lane>(job_.parts.value + first_row_of(now.i), rows_);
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
      case Op::part_grad_mean:
        return load_vector<Lane>(job_.parts.grad_mean + first_row_of(now.i) * x.dim, rows_, x.dim);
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
      case Op::part_grad_cov:
        return load_matrix<Lane>(job_.parts.grad_cov + first_row_of(now.i) * x.dim * x.dim, rows_, x.dim);
      case Op::add_symmetric: return symmetric(now.a) + symmetric(now.b);
      case Op::scale_symmetric: return numbers_[now.a] * symmetric(now.b);
      case Op::outer: return outer(vector(now.a), vector(now.b));
      case Op::inverse: return factor(now.a).inverse();
      case Op::symmetric_part: return 0.5F * plus_transposed(square(now.a));
      default: return identity<Lane>(x.dim);
    }
  }

  FUSEGRAD_KERNEL Full make_square(const Instruction& now, Dim dim, Lane& status) const {
    switch (now.op) {
      case Op::unpack: return tabulate(dim, [&](int i, int j) { return entry(symmetric(now.a), i, j); });
      case Op::add_square: return square(now.a) + square(now.b);
      case Op::scale_square: return numbers_[now.a] * square(now.b);
      case Op::transpose: return tabulate(dim, [&](int i, int j) { return square(now.a)(j, i); });
      case Op::product: return product(square(now.a), square(now.b));
      case Op::outer_square:
        return tabulate(dim, [&](int i, int j) { return vector(now.a)[i] * vector(now.b)[j]; });
      default: {
        const auto inverted = invert(square(now.a));
        status = first_fault(status, inverted.status);
        return inverted.inverse;
      }
    }
  }

  template <class At>
  static FUSEGRAD_KERNEL Full tabulate(Dim dim, const At& at) {
    Full result(dim);
    for (int i = 0; i < dim; ++i) {
      for (int j = 0; j < dim; ++j) result(i, j) = at(i, j);
    }
    return result;
  }

  const TapeJob<RealOf<Lane>>& job_;
  Rows<Lane> rows_;
  Lane* numbers_;
  Lane* vectors_;
  Lane* matrices_;
};

/// As `evaluate`, with the job's tape as the cost.
template <class Lane, class Dim>
FUSEGRAD_KERNEL void interpret(const TapeJob<RealOf<Lane>>& job, Index first, Lane* room) {
  evaluate<Interpreter<Lane, Dim>, Lane, Dim>(job, first, {job, first, room});
}

}  // namespace fusegrad::kernels
