/// Evaluates a cost that is known only when running: any built-in one, or an expression.
#pragma once

#include <type_traits>

#include "kernels/jobs.hpp"
#include "kernels/ops/costs/list.hpp"
#include "kernels/tape/interpreter.hpp"

namespace fusegrad::kernels {

/// Each formula is compiled once for a size, however many kernels call it.
template <class Cost, class Lane, class Dim>
FUSEGRAD_NOINLINE Evaluation<Lane, Dim> at_estimate(Cost cost, const Pair<Lane, Dim>& x) {
  return cost(x);
}

template <class Cost, class Lane, class Dim>
FUSEGRAD_NOINLINE Evaluation<Lane, Dim> at_target(Cost cost, const Pair<Lane, Dim>& x) {
  if constexpr (requires { typename Cost::Mirror; }) {
    return at_estimate(typename Cost::Mirror{}, x.mirrored());
  } else if constexpr (std::is_base_of_v<WithoutTarget, Cost>) {
    const auto own = at_estimate(cost, x);
    return {
        .value = own.value, .grad_mean = {x.dim, Lane{}}, .grad_cov = x.zero_matrix(), .status = own.status};
  } else {
    return cost.to_target(x);
  }
}

/// `action(Cost{})`, for the cost at `position`.
template <class First, class... Rest, class Action>
FUSEGRAD_KERNEL auto with_cost(TypeList<First, Rest...> /*costs*/, int position, const Action& action) {
  if constexpr (sizeof...(Rest) > 0) {
    if (position > 0) return with_cost(TypeList<Rest...>{}, position - 1, action);
  }
  return action(First{});
}

/// Where a cost's gradients are taken.
struct AtEstimate {
  static constexpr bool kParameters = false;

  template <class Cost, class Lane, class Dim>
  static FUSEGRAD_KERNEL Evaluation<Lane, Dim> of(Cost cost, const Pair<Lane, Dim>& x) {
    return at_estimate(cost, x);
  }

  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE Evaluation<Lane, Dim> evaluate(const BuiltIn& built_in, const Pair<Lane, Dim>& x) {
    return with_cost(Costs{}, built_in.cost, [&](auto cost) { return at_estimate(cost, x); });
  }
};

struct AtTarget {
  static constexpr bool kParameters = true;

  template <class Cost, class Lane, class Dim>
  static FUSEGRAD_KERNEL Evaluation<Lane, Dim> of(Cost cost, const Pair<Lane, Dim>& x) {
    return at_target(cost, x);
  }

  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE Evaluation<Lane, Dim> evaluate(const BuiltIn& built_in, const Pair<Lane, Dim>& x) {
    return with_cost(Costs{}, built_in.cost, [&](auto cost) { return at_target(cost, x); });
  }

  /// 0 for a cost with no parameter.
  template <class Lane, class Dim>
  static FUSEGRAD_NOINLINE Lane parameter_gradient(const BuiltIn& built_in, const Pair<Lane, Dim>& x) {
    return with_cost(Costs{}, built_in.cost, [&](auto cost) {
      if constexpr (requires { cost.parameter_gradient(x); }) {
        return cost.parameter_gradient(x) + constant<Lane>(built_in.offset_gradient);
      } else {
        return Lane{};
      }
    });
  }
};

template <class Cost>
constexpr bool is_built_in(const Formula& formula) {
  return !formula.is_expression && static_cast<std::size_t>(formula.built_in.cost) == Costs::index_of<Cost>();
}

/// Whether it is a built-in cost that needs no iteration. Those need about as many registers as each other.
constexpr bool is_direct(const Formula& formula) {
  return !formula.is_expression && !is_built_in<Wasserstein>(formula);
}

template <class Cost>
inline constexpr int kPosition = static_cast<int>(Costs::index_of<Cost>());

/// Any of a list of built-in costs, so that one CUDA function serves them all.
template <class Side, class List>
struct OneOf {
  static constexpr bool has(const Formula& formula) { return has(List{}, formula); }

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL Evaluation<Lane, Dim> operator()(const Formula& formula, const Pair<Lane, Dim>& x) const {
    const int cost = formula.built_in.cost;
    const bool squashes = List::template kHas<Hellinger> && cost == kPosition<Hellinger>;
    const auto result = among(List{}, squashes ? kPosition<Bhattacharyya> : cost, x);
    return squashes ? Hellinger::squashed(result) : result;
  }

 private:
  template <class... Each>
  static constexpr bool has(TypeList<Each...> /*costs*/, const Formula& formula) {
    return (is_built_in<Each>(formula) || ...);
  }

  /// `Hellinger` takes the code of `Bhattacharyya`, and `Wasserstein` is never among several.
  template <class First, class... Rest, class Lane, class Dim>
  static FUSEGRAD_KERNEL Evaluation<Lane, Dim> among(TypeList<First, Rest...> /*costs*/, int cost,
                                                     const Pair<Lane, Dim>& x) {
    if constexpr (std::is_same_v<First, Hellinger> || std::is_same_v<First, Wasserstein>) {
      return among(TypeList<Rest...>{}, cost, x);
    } else {
      if constexpr (sizeof...(Rest) > 0) {
        if (cost != kPosition<First>) return among(TypeList<Rest...>{}, cost, x);
      }
      return Side::of(First{}, x);
    }
  }
};

template <class Side>
struct DirectCosts : OneOf<Side, Costs> {};

/// Calls `action(pair)` with what a part of an expression takes: its own parameter, and its own default T.
template <class Lane, class Dim>
FUSEGRAD_KERNEL void with_part(const Formula& formula, int number, const Pair<Lane, Dim>& x,
                               const auto& action) {
  const BuiltIn& part = formula.tape.parts[number];
  const auto target_cov = formula.target_cov_given
                              ? x.target_cov
                              : constant<Lane>(part.default_target_variance) * identity<Lane>(x.dim);
  action(Pair<Lane, Dim>{x.dim, x.mean, x.cov, x.target_mean, target_cov, x.error, part.parameter,
                         part.offset, formula.tape.parts_want_cov});
}

/// Runs an expression's parts, and then its tape.
template <class Side, class Lane, class Dim>
FUSEGRAD_NOINLINE Evaluation<Lane, Dim> interpret(const Formula& formula, const Pair<Lane, Dim>& x,
                                                  Lane* scratch) {
  const Tape& tape = formula.tape;
  const Interpreter<Lane, Dim> interpreter(tape.numbers, tape.counts, x.dim, scratch);
  Lane status{};
  for (int k = 0; k < tape.part_count; ++k) {
    with_part(formula, k, x, [&](const Pair<Lane, Dim>& own) {
      status = first_fault(status, interpreter.set_part(k, Side::evaluate(tape.parts[k], own)));
      if constexpr (Side::kParameters) {
        if (tape.parameter_gradients != nullptr)
          interpreter.set_number(slots_of_part(k).number + 1, Side::parameter_gradient(tape.parts[k], own));
      }
    });
  }
  return interpreter.run_all(tape, x, status);
}

/// `scratch` has the tape's slots. Expressions stop at `kMaxLaneDim`.
template <class Side, class Lane, class Dim>
FUSEGRAD_CALLED Evaluation<Lane, Dim> evaluate(const Formula& formula, const Pair<Lane, Dim>& x,
                                               Lane* scratch) {
  if constexpr (!Dim::kOnHeap || InCrew<Dim>) {
    if (formula.is_expression) return interpret<Side>(formula, x, scratch);
  }
  return Side::evaluate(formula.built_in, x);
}

struct AnyCost {};

/// Evaluates a formula in a kernel that is compiled for one built-in `Cost`, `OneOf` several, or an
/// expression (cuda/compiled.cuh).
template <class Cost, class Side, class Lane, class Dim>
FUSEGRAD_KERNEL Evaluation<Lane, Dim> evaluate_as(const Formula& formula, const Pair<Lane, Dim>& x,
                                                  Lane* scratch) {
  if constexpr (std::is_same_v<Cost, AnyCost>) {
    return evaluate<Side>(formula, x, scratch);
  } else if constexpr (requires { Cost::kInfo; }) {
    return Side::of(Cost{}, x);
  } else {
    return Cost{}(formula, x);
  }
}

}  // namespace fusegrad::kernels
