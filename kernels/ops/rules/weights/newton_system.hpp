#pragma once

#include <cstddef>

#include "kernels/ops/rules/weights/problem.hpp"

namespace fusegrad::kernels {

/// Solves (H + diag(z/w)) step = rhs over the free members, where H = AAᵀ has the features as A's rows.
///
/// A small group factorises that matrix. A large one uses Woodbury's identity, and factorises the d² × d²
/// matrix I + AᵀD⁻¹A, so its time is linear in the members. Either way the diagonal D gets a little extra,
/// since z/w goes to 0 where H may be singular.
template <class Lane, class Dim>
class NewtonSystem {
 public:
  /// For the problem as last linearised. `extra(member)` is what its diagonal entry gets.
  template <class Extra>
  FUSEGRAD_KERNEL NewtonSystem(const WeightProblem<Lane, Dim>& problem, const Extra& extra)
      : problem_(problem),
        width_(problem.dim() * problem.dim()),
        direct_(problem.size() <= most_for_direct_weights(problem.dim())),
        rows_(direct_ ? problem.size() : width_),
        vector_(problem.spare_scratch()),
        matrix_(vector_ + rows_) {
    problem.each_member([&](Member& member) {
      member.damping =
          select(member.free > 0, member.slack / member.weight + extra(member), constant<Lane>(1));
    });
    factorise();
  }

  /// From each member's `rhs` to its `step`.
  FUSEGRAD_NOINLINE void solve() const {
    if (direct_) {
      FUSEGRAD_SHARE(group, i, 0, rows_) vector_[i] = problem_[i].free * problem_[i].rhs;
      substitute();
      FUSEGRAD_SHARE(group, i, 0, rows_) problem_[i].step = vector_[i];
      return;
    }
    problem_.each_member([](Member& member) { member.step = member.free * member.rhs / member.damping; });
    FUSEGRAD_TOGETHER(group) project<Among::group>(&Member::step, vector_);
    substitute();
    FUSEGRAD_SHARE(group, i, 0, problem_.size()) {
      auto& member = problem_[i];
      member.step = member.free * (member.rhs - along(i, vector_)) / member.damping;
    }
  }

  /// From each member's `goal` to its `solution`, with the effect of the extra diagonal refined away.
  FUSEGRAD_NOINLINE void solve_exactly() const {
    constexpr int kRounds = 4;
    Square<Lane, Dim> image(problem_.dim());
    problem_.each_member([](Member& member) { member.solution = Lane{}; });
    for (int round = 0; round < kRounds; ++round) {
      FUSEGRAD_TOGETHER(crew) project<Among::crew>(&Member::solution, &image[0]);
      FUSEGRAD_SHARE(group, i, 0, problem_.size()) {
        auto& member = problem_[i];
        const Lane own = member.slack / member.weight * member.solution;
        member.rhs = select(member.free > 0, member.goal - own - along(i, &image[0]), Lane{});
      }
      solve();
      problem_.each_member([](Member& member) { member.solution += member.step; });
    }
  }

 private:
  using Member = WeightedMember<Lane>;

  [[nodiscard]] FUSEGRAD_KERNEL Lane* row(int i) const { return matrix_ + SymmetricShape::size(i); }

  /// ⟨aᵢ, x⟩.
  [[nodiscard]] FUSEGRAD_KERNEL Lane along(Index i, const Lane* x) const {
    const Lane* feature = problem_.feature(i);
    Lane sum{};
    for (int k = 0; k < width_; ++k) sum += feature[k] * x[k];
    return sum;
  }

  /// Σ xᵢaᵢ, for a field x.
  template <Among Sharers>
  FUSEGRAD_NOINLINE void project(Lane Member::* factor, Lane* sum) const {
    problem_.template sum_each<Sharers>([&](Index i) { return problem_[i].*factor; },
                                        [&](Index i) { return problem_.feature(i); }, width_, sum);
  }

  FUSEGRAD_KERNEL void fill_direct() const {
    FUSEGRAD_SHARE(crews, i, 0, rows_) {
      FUSEGRAD_OWN(crew, j, 0, i + 1) {
        row(i)[j] = problem_[i].free * problem_[j].free * along(i, problem_.feature(j));
        if (j == i) row(i)[i] += problem_[i].damping;
      }
    }
  }

  FUSEGRAD_KERNEL void fill_woodbury() const {
    problem_.each_member([](Member& member) { member.step = member.free / member.damping; });
    FUSEGRAD_SHARE(crews, k, 0, rows_) {
      FUSEGRAD_OWN(crew, l, 0, k + 1) {
        Lane sum = constant<Lane>(k == l ? 1 : 0);
        for (Index i = 0; InCrew<Dim> && i < problem_.size(); ++i)
          sum += problem_[i].step * problem_.feature(i)[k] * problem_.feature(i)[l];
        row(k)[l] = sum;
      }
    }
    for (Index i = 0; !InCrew<Dim> && i < problem_.size(); ++i) {  // As in `sum_each`
      const Lane* feature = problem_.feature(i);
      const Lane scale = problem_[i].step;
      for (int k = 0; k < rows_; ++k) {
        const Lane scaled = scale * feature[k];
        for (int l = 0; l <= k; ++l) row(k)[l] += scaled * feature[l];
      }
    }
  }

  /// L D Lᵀ in place, with D⁻¹ on the diagonal. No pivot can truly be below what was added to a Gram matrix.
  FUSEGRAD_NOINLINE void factorise() const {
    direct_ ? fill_direct() : fill_woodbury();
    for (int j = 0; j < rows_; ++j) {
      Lane* own = row(j);
      FUSEGRAD_ONCE(group) {
        Lane pivot = own[j];
        for (int k = 0; k < j; ++k) {
          const Lane multiplier = own[k] * row(k)[k];
          pivot -= multiplier * own[k];
          own[k] = multiplier;
        }
        own[j] = 1 / max(direct_ ? problem_[j].damping : constant<Lane>(1), pivot);
      }
      FUSEGRAD_SHARE(group, i, j + 1, rows_) {
        Lane sum = row(i)[j];
        for (int k = 0; k < j; ++k) sum -= row(i)[k] * own[k];
        row(i)[j] = sum;
      }
    }
  }

  FUSEGRAD_NOINLINE void substitute() const {
    for (int k = 0; k < rows_ - 1; ++k) {
      FUSEGRAD_SHARE(group, i, k + 1, rows_) vector_[i] -= row(i)[k] * vector_[k];
    }
    FUSEGRAD_SHARE(group, i, 0, rows_) vector_[i] *= row(i)[i];
    for (int i = rows_ - 1; i > 0; --i) {
      FUSEGRAD_SHARE(group, k, 0, i) vector_[k] -= row(i)[k] * vector_[i];
    }
  }

  const WeightProblem<Lane, Dim>& problem_;
  int width_;
  bool direct_;
  int rows_;
  Lane* vector_;
  Lane* matrix_;
};

}  // namespace fusegrad::kernels
