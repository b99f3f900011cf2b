/// How the optimal weights pass a gradient on: by the implicit function theorem, through the Newton system
/// at the optimum.
#pragma once

#include <cmath>

#include "kernels/ops/rules/weights/newton_system.hpp"

namespace fusegrad::kernels {

/// At a tie, weight can shift among some members at no cost, and it has no derivative. Such members are
/// found by their huge response to an arbitrary push, and held fixed.
template <class Lane, class Dim>
FUSEGRAD_KERNEL void hold_ties_fixed(const WeightProblem<Lane, Dim>& problem, Lane count) {
  constexpr int kMostRounds = 4;
  constexpr double kHugeResponse = 1e7;
  Mask<Lane> searching = count > 1;
  for (int round = 1; round <= kMostRounds && any(searching); ++round) {
    for (Index i = 0; i < problem.size(); ++i) {
      const double spread = (i + 1.0) * round * 0.6180339887498949;  // No two have near fractional parts.
      problem[i].goal = constant<Lane>(spread - std::floor(spread));
    }
    NewtonSystem(problem, count).solve_exactly();
    Mask<Lane> found = count < 0;
    for (auto& member : problem) {
      const Mask<Lane> tied = searching && abs(member.solution) > kHugeResponse;
      member.free = select(tied, Lane{}, member.free);
      found = found || tied;
    }
    searching = found;
  }
}

/// From the loss's gradient w̄ with respect to each weight, in `saved`, to v in `solution`, where
/// (H + diag(z/w)) v = w̄ − λ and λ makes Σ v = 0.
template <class Lane, class Dim>
FUSEGRAD_NOINLINE void find_responses(WeightProblem<Lane, Dim>& problem) {
  Lane count{};
  for (auto& member : problem) {
    count += member.free;
    member.free = select(member.weight > 0, member.free, Lane{});
  }
  problem.linearise();
  hold_ties_fixed(problem, count);
  const NewtonSystem system(problem, count);

  for (auto& member : problem) member.goal = constant<Lane>(1);
  system.solve_exactly();
  Lane weighted{};
  Lane total{};
  for (const auto& member : problem) {
    weighted += select(member.free > 0, member.solution * member.saved, Lane{});
    total += member.solution;
  }
  for (auto& member : problem) member.goal = member.saved - weighted / total;
  system.solve_exactly();
}

}  // namespace fusegrad::kernels
