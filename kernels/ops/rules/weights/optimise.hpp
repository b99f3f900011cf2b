/// Finds the optimal weights by Mehrotra's interior-point method, which takes about ten iterations and no
/// line search where multiplicative updates and Frank-Wolfe often take over 500.
///
/// The method minimises f(w) + Σ w over w ≥ 0, since f(cw) = f(w) − log c then makes Σ w = 1 by itself. With
/// smoothing it stops on the central path, at wᵢzᵢ = smoothing, and the weights are rescaled.
#pragma once

#include "kernels/ops/rules/weights/newton_system.hpp"

namespace fusegrad::kernels {

template <class Lane, class Dim>
class WeightOptimiser {
 public:
  FUSEGRAD_KERNEL WeightOptimiser(WeightProblem<Lane, Dim>& problem, double smoothing)
      : problem_(problem),
        smoothing_(smoothing),
        count_(problem.sum([](const Member& member) { return member.free; })) {}

  /// Leaves each member's `weight` and `slack`.
  FUSEGRAD_NOINLINE void run() {
    constexpr int kMostIterations = 100;
    problem_.each_member([&](Member& member) {
      member.weight = member.free * (1 / count_ + smoothing_);
      member.slack = member.free;
    });
    Mask<Lane> going = count_ > 1;  // A lane that has stopped is frozen, so that others cannot change it.
    for (int iteration = 0; iteration < kMostIterations; ++iteration) {
      problem_.linearise();
      const Progress progress = measure();
      going = going && progress.unfinished;
      if (!any(going)) break;
      advance(progress, going);
    }
    if (smoothing_ == 0) drop_the_vanishing();
    if (problem_.size() <= most_for_direct_weights(problem_.dim())) share_among_twins();
    normalise();
  }

 private:
  using Member = WeightedMember<Lane>;

  struct Progress {
    Lane gap;         ///< Σ w z
    Lane infeasible;  ///< Σ w |t − 1 + z|
    Mask<Lane> unfinished;
  };

  /// A lane with NaN counts as finished.
  [[nodiscard]] FUSEGRAD_KERNEL Progress measure() const {
    const Lane gap = problem_.sum([](const Member& member) { return member.weight * member.slack; });
    const Lane infeasible = problem_.sum(
        [](const Member& member) { return member.weight * abs(member.share - 1 + member.slack); });
    Lane worst{};
    problem_.each_member([&](const Member& member) {
      const Lane excess =
          smoothing_ > 0 ? abs(member.share - 1 + smoothing_ / member.weight) : member.share - 1;
      worst = max(worst, select(member.free > 0, excess, Lane{}));
    });
    worst = max_among<Among::group>(worst);
    const Mask<Lane> unfinished =
        smoothing_ > 0 ? worst > 1e-13 : gap > 1e-14 || infeasible > 1e-12 || worst > 1e-12;
    return {.gap = gap, .infeasible = infeasible, .unfinished = unfinished};
  }

  /// The Newton step towards wᵢzᵢ = goalᵢ. Returns the length at which some w or z would reach 0.
  [[nodiscard]] FUSEGRAD_NOINLINE Lane aim(const NewtonSystem<Lane, Dim>& system) const {
    problem_.each_member([](Member& member) {
      member.rhs = select(member.free > 0, member.share - 1 + member.goal / member.weight, Lane{});
    });
    system.solve();
    Lane fastest{};
    problem_.each_member([&](Member& member) {
      const Lane change = (member.goal - member.slack * member.step) / member.weight - member.slack;
      member.slack_step = select(member.free > 0, change, Lane{});
      const Lane fall = max(-member.step / member.weight, -change / member.slack);
      fastest = max(fastest, select(member.free > 0, fall, Lane{}));
    });
    return 1 / abs(max_among<Among::group>(fastest));
  }

  FUSEGRAD_KERNEL void advance(const Progress& progress, Mask<Lane> going) const {
    const Lane extra = 1e-12 + 1e-13 * count_;
    const NewtonSystem system(problem_, [extra](const Member& member) { return extra * member.stiffness; });
    if (smoothing_ > 0) {
      const Lane goal = max(constant<Lane>(smoothing_), 0.1 * progress.gap / count_);
      problem_.each_member([&](Member& member) { member.goal = goal; });
    } else {
      predict(system, progress);
    }
    const Lane length = min(0.99 * aim(system), constant<Lane>(1));
    problem_.each_member([&](Member& member) {
      const Lane weight = member.weight + length * member.step;
      const Mask<Lane> moves = going && weight > 0;
      member.weight = select(moves, weight, member.weight);
      member.slack = select(moves, member.slack + length * member.slack_step, member.slack);
    });
  }

  /// Tries the step to the optimum itself, and sets the goals by how far that would get.
  FUSEGRAD_KERNEL void predict(const NewtonSystem<Lane, Dim>& system, const Progress& progress) const {
    problem_.each_member([](Member& member) { member.goal = Lane{}; });
    const Lane length = min(aim(system), constant<Lane>(1));
    const Lane gap = problem_.sum([&](const Member& member) {
      return (member.weight + length * member.step) * (member.slack + length * member.slack_step);
    });
    const Lane ratio = gap / progress.gap;
    const Lane goal =
        max(ratio * ratio * ratio * progress.gap, min(progress.gap, 0.1 * progress.infeasible)) / count_;
    problem_.each_member(
        [&](Member& member) { member.goal = goal - length * member.step * member.slack_step; });
  }

  /// A weight on its way to 0 gets there, unless even so little of its member shapes P.
  FUSEGRAD_KERNEL void drop_the_vanishing() const {
    const auto fused = Cholesky(problem_.total(&Member::weight)).inverse();
    FUSEGRAD_SHARE(crews, i, 0, problem_.size()) {
      Member& member = problem_[i];
      const Lane leverage = member.weight * dot(fused, problem_.information(i));
      const Mask<Lane> vanishes = count_ > 1 && member.slack > 1e-3 && leverage < 1e-8;
      FUSEGRAD_ONCE(crew) member.weight = select(vanishes, Lane{}, member.weight);
    }
  }

  /// Identical members end up a few roundoffs apart, since a factorisation takes them in turn. Woodbury's
  /// form treats them alike, and needs no help.
  FUSEGRAD_KERNEL void share_among_twins() const {
    const int width = problem_.dim() * problem_.dim();
    FUSEGRAD_SHARE(group, i, 0, problem_.size()) {
      Lane sum{};
      Lane twins{};
      for (Index j = 0; j < problem_.size(); ++j) {
        Mask<Lane> same = problem_[i].free == problem_[j].free;
        for (int k = 0; j != i && k < width && any(same); ++k)
          same = same && problem_.feature(i)[k] == problem_.feature(j)[k];
        sum += select(same, problem_[j].weight, Lane{});
        twins += select(same, constant<Lane>(1), Lane{});
      }
      problem_[i].saved = sum / twins;
    }
    problem_.each_member([](Member& member) { member.weight = member.saved; });
  }

  FUSEGRAD_KERNEL void normalise() const {
    const Lane sum = problem_.sum([](const Member& member) { return member.weight; });
    problem_.each_member([&](Member& member) {
      member.weight /= sum;
      member.slack *= sum;
    });
  }

  WeightProblem<Lane, Dim>& problem_;
  double smoothing_;
  Lane count_;
};

}  // namespace fusegrad::kernels
