/// Walks a range of a job, one register of items at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/costs/list.hpp"
#include "kernels/cpu/simd.hpp"
#include "kernels/cpu/table.hpp"
#include "kernels/steps/evaluate.hpp"
#include "kernels/steps/list.hpp"
#include "kernels/tape/interpreter.hpp"

namespace fusegrad::kernels {

template <class Cost, class Dim, class Real>
[[gnu::noinline]] void evaluate_range(const CostJob<Real> job, Index begin, Index end) {
  using Lane = Register<Real>;
  static_assert(kMostLanes % kWidth<Lane> == 0);
  for (std::int64_t first = begin; first < end; first += kWidth<Lane>) {
    evaluate<Cost, Lane, Dim>(job, static_cast<Index>(first));
  }
}

template <class Step, class Dim, class Real>
[[gnu::noinline]] void step_range(const Work<Real> work, Index begin, Index end) {
  using Lane = std::conditional_t<Step::kLanes == LaneKind::scalar, Real,
                                  Register<std::conditional_t<Step::kLanes == LaneKind::simd, Real, double>>>;
  for (std::int64_t first = begin; first < end; first += kWidth<Lane>) {
    Step::template run<Lane, Dim>(work, static_cast<Index>(first), end);
  }
}

template <class Dim, class Real>
[[gnu::noinline]] void interpret_range(const TapeJob<Real> job, void* room, Index begin, Index end) {
  using Lane = Register<Real>;
  for (std::int64_t first = begin; first < end; first += kWidth<Lane>) {
    interpret<Lane, Dim>(job, static_cast<Index>(first), static_cast<Lane*>(room));
  }
}

/// The costs and the rule that are worth compiling without calls, which gains a quarter at d = 3.
template <class Formula>
inline constexpr bool kFlat =
    std::is_same_v<Formula, Kl> || std::is_same_v<Formula, Nll> || std::is_same_v<Formula, Fold<Information>>;

template <class Real>
bool evaluate_flat(const CostJob<Real>& job, Index begin, Index end);
template <class Real>
bool step_flat(std::size_t step, const Work<Real>& work, Index begin, Index end);

// Each returns whether there is a kernel for this fixed size, and has then run it.
template <class Real>
bool evaluate_fixed_size(const CostJob<Real>& job, Index begin, Index end);
template <class Real>
bool step_fixed_size(std::size_t step, const Work<Real>& work, Index begin, Index end);
template <class Real>
bool interpret_fixed_size(const TapeJob<Real>& job, void* room, Index begin, Index end);

}  // namespace fusegrad::kernels
