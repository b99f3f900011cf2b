/// An expression's tape as a type. NVRTC compiles this file while the program runs, for one such type. The
/// interpreter's choices are then made when compiling, and its slots become registers.
#pragma once

#ifdef __CUDACC__
#define FUSEGRAD_UNROLLED
#endif
#include "kernels/cuda/in_registers.cuh"
#include "kernels/ops/evaluate.hpp"

namespace fusegrad::kernels {

/// At d = 1 nothing lies below the diagonal, and NVRTC has no empty arrays.
template <class Lane>
struct Storage<Lane, false, 0> : Storage<Lane, false, 1> {
  using Storage<Lane, false, 1>::Storage;
};

/// An `Instruction`.
template <int Code, int Out, int A, int B, int I>
struct Known {
  static constexpr Op op = static_cast<Op>(Code);
  static constexpr int out = Out;
  static constexpr int a = A;
  static constexpr int b = B;
  static constexpr int i = I;
};

template <int Number, int Vector, int Matrix>
struct KnownSlots {
  static constexpr Slots get() { return {Number, Vector, Matrix}; }
};

/// A part's own number, and the position of its cost.
template <int Number, int Cost>
struct KnownPart {
  static constexpr int kNumber = Number;

  template <class Lane, class Dim>
  static FUSEGRAD_KERNEL Evaluation<Lane, Dim> evaluate(const Pair<Lane, Dim>& x) {
    return typename Costs::template At<Cost>{}(x);
  }
};

template <class Counts, class Results, class Parts, class Code>
struct KnownTape;

template <class Counts, class Results, class... Parts, class... Code>
struct KnownTape<Counts, Results, TypeList<Parts...>, TypeList<Code...>> {
  template <class Lane, class Dim>
  FUSEGRAD_KERNEL Evaluation<Lane, Dim> operator()(const Formula& formula, const Pair<Lane, Dim>& x) const {
    Lane slots[scratch_size(Counts::get(), Dim::kCapacity)];
    const Interpreter<Lane, Dim> interpreter(formula.tape.numbers, Counts::get(), x.dim, slots);
    Lane status{};
    (with_part(formula, Parts::kNumber, x,
               [&](const Pair<Lane, Dim>& own) {
                 status = first_fault(status, interpreter.set_part(Parts::kNumber, Parts::evaluate(own)));
               }),
     ...);
    (interpreter.run(Code{}, x, status), ...);
    return interpreter.results(Results::get(), status);
  }
};

}  // namespace fusegrad::kernels
