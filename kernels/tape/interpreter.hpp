/// Runs a tape on one estimate in each lane, in the primitives that the built-in costs are written in.
#pragma once

#include <new>
#include <type_traits>

#include "kernels/linalg/elimination.hpp"
#include "kernels/ops/costs/cost.hpp"
#include "kernels/tape/functions.hpp"

namespace fusegrad::kernels {

/// An instruction is an `Instruction`, or else a type that has its fields as constants.
template <class Lane, class Dim>
class Interpreter {
 public:
  /// `scratch` has the tape's slots.
  FUSEGRAD_KERNEL Interpreter(const double* constants, const Slots& counts, Dim dim, Lane* scratch)
      : constants_(constants),
        dim_(dim),
        numbers_(scratch),
        vectors_(numbers_ + counts.number),
        matrices_(vectors_ + counts.vector * vector_slot_size(capacity())) {}

  /// Puts a part's results in their slots, and returns its status.
  [[nodiscard]] FUSEGRAD_KERNEL Lane set_part(int part, const Evaluation<Lane, Dim>& result) const {
    const Slots slots = slots_of_part(part);
    set_number(slots.number, result.value);
    keep(vector_slot(slots.vector), [&] { return result.grad_mean; });
    keep(matrix_slot(slots.matrix), [&] { return result.grad_cov; });
    return result.status;
  }

  FUSEGRAD_KERNEL void set_number(int slot, Lane value) const {
    FUSEGRAD_ONCE(crew) numbers_[slot] = value;
  }

  FUSEGRAD_KERNEL void run(const auto& now, const Pair<Lane, Dim>& x, Lane& status) const {
    switch (kind_of(now.op)) {
      case Kind::number: return set_number(now.out, make_number(now, status));
      case Kind::vector: return keep(vector_slot(now.out), [&] { return make_vector(now, x); });
      case Kind::symmetric: return keep(matrix_slot(now.out), [&] { return make_symmetric(now, x); });
      case Kind::square: return keep(matrix_slot(now.out), [&] { return make_square(now, status); });
      case Kind::factor: break;
    }
    if constexpr (InCrew<Dim>) {
      keep(matrix_slot(now.out), [&] { return symmetric(now.a); });
    } else {
      keep(matrix_slot(now.out), [&] { return Factor(symmetric(now.a)); });
    }
    status = first_fault(status, factor(now.out).status());
  }

  /// `status` is that of the parts.
  [[nodiscard]] FUSEGRAD_NOINLINE Evaluation<Lane, Dim> run_all(const Tape& tape, const Pair<Lane, Dim>& x,
                                                                Lane status) const {
    for (int k = 0; k < tape.length; ++k) run(Instruction(tape.code[k]), x, status);
    return results(tape.results, status);
  }

  [[nodiscard]] FUSEGRAD_KERNEL Evaluation<Lane, Dim> results(const Slots& at, Lane status) const {
    return {.value = numbers_[at.number],
            .grad_mean = vector(at.vector),
            .grad_cov = symmetric(at.matrix),
            .status = status};
  }

 private:
  using Vec = Vector<Lane, Dim>;
  using Sym = Symmetric<Lane, Dim>;
  using Full = Square<Lane, Dim>;
  using Factor = Cholesky<Lane, Dim>;

  static_assert(sizeof(Vec) <= vector_slot_size(Dim::kCapacity) * sizeof(Lane));
  static_assert(sizeof(Full) <= matrix_slot_size(Dim::kCapacity) * sizeof(Lane) &&
                sizeof(Factor) <= matrix_slot_size(Dim::kCapacity) * sizeof(Lane));

  [[nodiscard]] FUSEGRAD_KERNEL int capacity() const { return InCrew<Dim> ? dim_ : Dim::kCapacity; }

  [[nodiscard]] FUSEGRAD_KERNEL Lane* vector_slot(int slot) const {
    return vectors_ + slot * vector_slot_size(capacity());
  }
  [[nodiscard]] FUSEGRAD_KERNEL Lane* matrix_slot(int slot) const {
    return matrices_ + slot * matrix_slot_size(capacity());
  }

  // A slot holds the array itself. But a crew's arrays only borrow their memory, so there it holds a copy of
  // the entries, and a factor's slot holds the matrix that it is of.

  FUSEGRAD_KERNEL void keep(Lane* slot, const auto& make) const {
    if constexpr (InCrew<Dim>) {
      pack(make(), slot);
    } else {
      new (slot) decltype(make())(make());
    }
  }

  template <class Value>
  [[nodiscard]] FUSEGRAD_KERNEL decltype(auto) kept(const Lane* slot) const {
    if constexpr (!InCrew<Dim>) {
      return *reinterpret_cast<const Value*>(slot);
    } else if constexpr (std::is_same_v<Value, Factor>) {
      return Factor(unpack<SymmetricShape>(slot, dim_));
    } else {
      Value copy(dim_);
      unpack(slot, copy);
      return copy;
    }
  }

  [[nodiscard]] FUSEGRAD_KERNEL decltype(auto) vector(int slot) const { return kept<Vec>(vector_slot(slot)); }
  [[nodiscard]] FUSEGRAD_KERNEL decltype(auto) symmetric(int slot) const {
    return kept<Sym>(matrix_slot(slot));
  }
  [[nodiscard]] FUSEGRAD_KERNEL decltype(auto) square(int slot) const {
    return kept<Full>(matrix_slot(slot));
  }
  [[nodiscard]] FUSEGRAD_KERNEL decltype(auto) factor(int slot) const {
    return kept<Factor>(matrix_slot(slot));
  }

  FUSEGRAD_KERNEL Lane make_number(const auto& now, Lane& status) const {
    switch (now.op) {
      case Op::number: return constant<Lane>(constants_[now.i]);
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

  [[nodiscard]] FUSEGRAD_KERNEL Vec make_vector(const auto& now, const Pair<Lane, Dim>& x) const {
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

  [[nodiscard]] FUSEGRAD_KERNEL Sym make_symmetric(const auto& now, const Pair<Lane, Dim>& x) const {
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

  FUSEGRAD_KERNEL Full make_square(const auto& now, Lane& status) const {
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

  const double* constants_;
  Dim dim_;
  Lane* numbers_;
  Lane* vectors_;
  Lane* matrices_;
};

}  // namespace fusegrad::kernels
