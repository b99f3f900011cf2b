/// How the optimal weights pass a gradient on: by the implicit function theorem, through the Newton system
/// at the optimum.
#pragma once

#include "kernels/ops/rules/weights/newton_system.hpp"

namespace fusegrad::kernels {

/// Solves K v = b for K = H + diag(z/w), which is singular at a tie. There, weight can shift among some
/// members at no cost, and that shift has no derivative. It is left out of b and v, and every other shift
/// responds.
///
/// The system that is factorised is K + D, with D = `kTieCurvature`/w. So E = D (K + D)⁻¹ is near 1 along a
/// tie, and near 0 in every direction with a real curvature.
template <class Lane, class Dim>
class TiedSystem {
 public:
  FUSEGRAD_KERNEL explicit TiedSystem(const WeightProblem<Lane, Dim>& problem)
      : problem_(problem), system_(problem, [](const Member& member) { return extra(member); }) {}

  /// From each member's `goal` to its `solution`.
  FUSEGRAD_KERNEL void solve() const {
    constexpr int kFilters = 3;
    for (int pass = 0; pass < kFilters; ++pass) remove_ties();
    system_.solve_exactly();
    // Rounding has put some of the ties back, much enlarged. For v, the filter is D⁻¹ (I − E³) D.
    problem_.each_member([](Member& member) { member.goal = extra(member) * member.solution; });
    remove_ties();
    problem_.each_member([](Member& member) {
      member.solution = select(member.free > 0, member.goal / extra(member), Lane{});
    });
  }

 private:
  using Member = WeightedMember<Lane>;

  static FUSEGRAD_KERNEL Lane extra(const Member& member) {
    return select(member.free > 0, kTieCurvature / member.weight, Lane{});
  }

  /// Multiplies the goals by I − E³.
  FUSEGRAD_NOINLINE void remove_ties() const {
    problem_.each_member([](Member& member) { member.rhs = member.goal; });
    for (int power = 0; power < 3; ++power) {
      system_.solve();
      problem_.each_member([](Member& member) { member.rhs = extra(member) * member.step; });
    }
    problem_.each_member([](Member& member) { member.goal -= member.rhs; });
  }

  const WeightProblem<Lane, Dim>& problem_;
  NewtonSystem<Lane, Dim> system_;
};

/// From the loss's gradient w̄ with respect to each weight, in `saved`, to v in `solution`, where K v = w̄ − λ
/// and λ makes Σ v = 0. At the optimum K w is the same for every member, so λ is the weighted mean of w̄.
template <class Lane, class Dim>
FUSEGRAD_NOINLINE void find_responses(WeightProblem<Lane, Dim>& problem, bool smoothed) {
  problem.linearise();
  problem.each_member([&](auto& member) {
    // Without smoothing, one of w and z is truly 0. What the solver has left of it must not pass for
    // curvature.
    const Mask<Lane> moves = smoothed ? member.weight > 0 : member.slack < member.weight * member.stiffness;
    member.free = select(moves, member.free, Lane{});
    if (!smoothed) member.slack = Lane{};
  });
  const Lane mean = problem.sum([](const auto& member) {
    return select(member.free > 0, member.weight * member.saved, Lane{});
  }) / problem.sum([](const auto& member) { return select(member.free > 0, member.weight, Lane{}); });
  problem.each_member(
      [&](auto& member) { member.goal = select(member.free > 0, member.saved - mean, Lane{}); });
  TiedSystem(problem).solve();
}

}  // namespace fusegrad::kernels
