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
    for (auto& member : problem) {
      member.damping =
          select(member.free > 0, member.slack / member.weight + extra(member), constant<Lane>(1));
    }
    factorise();
  }

  /// From each member's `rhs` to its `step`.
  FUSEGRAD_NOINLINE void solve() const {
    if (direct_) {
      for (int i = 0; i < rows_; ++i) vector_[i] = problem_[i].free * problem_[i].rhs;
      substitute();
      for (int i = 0; i < rows_; ++i) problem_[i].step = vector_[i];
      return;
    }
    for (auto& member : problem_) member.step = member.free * member.rhs / member.damping;
    project(&WeightedMember<Lane>::step, vector_);
    substitute();
    for (Index i = 0; i < problem_.size(); ++i) {
      auto& member = problem_[i];
      member.step = member.free * (member.rhs - along(i, vector_)) / member.damping;
    }
  }

  /// From each member's `goal` to its `solution`, with the effect of the extra diagonal refined away.
  FUSEGRAD_NOINLINE void solve_exactly() const {
    constexpr int kRounds = 4;
    Square<Lane, Dim> image(problem_.dim());
    for (auto& member : problem_) member.solution = Lane{};
    for (int round = 0; round < kRounds; ++round) {
      project(&WeightedMember<Lane>::solution, &image[0]);
      for (Index i = 0; i < problem_.size(); ++i) {
        auto& member = problem_[i];
        const Lane own = member.slack / member.weight * member.solution;
        member.rhs = select(member.free > 0, member.goal - own - along(i, &image[0]), Lane{});
      }
      solve();
      for (auto& member : problem_) member.solution += member.step;
    }
  }

 private:
  [[nodiscard]] FUSEGRAD_KERNEL Lane* row(int i) const { return matrix_ + SymmetricShape::size(i); }

  /// ⟨aᵢ, x⟩.
  [[nodiscard]] FUSEGRAD_KERNEL Lane along(Index i, const Lane* x) const {
    const Lane* feature = problem_.feature(i);
    Lane sum{};
    for (int k = 0; k < width_; ++k) sum += feature[k] * x[k];
    return sum;
  }

  /// Σ xᵢaᵢ, for a field x.
  FUSEGRAD_NOINLINE void project(Lane WeightedMember<Lane>::* factor, Lane* sum) const {
    for (int k = 0; k < width_; ++k) sum[k] = Lane{};
    for (Index i = 0; i < problem_.size(); ++i) {
      const Lane* feature = problem_.feature(i);
      const Lane x = problem_[i].*factor;
      for (int k = 0; k < width_; ++k) sum[k] += x * feature[k];
    }
  }

  FUSEGRAD_KERNEL void fill_direct() const {
    for (int i = 0; i < rows_; ++i) {
      for (int j = 0; j <= i; ++j)
        row(i)[j] = problem_[i].free * problem_[j].free * along(i, problem_.feature(j));
      row(i)[i] += problem_[i].damping;
    }
  }

  FUSEGRAD_KERNEL void fill_woodbury() const {
    for (int k = 0; k < rows_; ++k) {
      for (int l = 0; l <= k; ++l) row(k)[l] = constant<Lane>(k == l ? 1 : 0);
    }
    for (Index i = 0; i < problem_.size(); ++i) {
      const Lane* feature = problem_.feature(i);
      const Lane scale = problem_[i].free / problem_[i].damping;
      for (int k = 0; k < rows_; ++k) {
        const Lane scaled = scale * feature[k];
        for (int l = 0; l <= k; ++l) row(k)[l] += scaled * feature[l];
      }
    }
  }

  /// L D Lᵀ in place, with D⁻¹ on the diagonal. No pivot can truly be below what was added to a Gram matrix.
  FUSEGRAD_NOINLINE void factorise() const {
    direct_ ? fill_direct() : fill_woodbury();
    for (int i = 0; i < rows_; ++i) {
      Lane* own = row(i);
      for (int j = 0; j < i; ++j) {
        Lane sum = own[j];
        for (int k = 0; k < j; ++k) sum -= own[k] * row(j)[k];
        own[j] = sum;
      }
      Lane pivot = own[i];
      for (int j = 0; j < i; ++j) {
        const Lane multiplier = own[j] * row(j)[j];
        pivot -= multiplier * own[j];
        own[j] = multiplier;
      }
      own[i] = 1 / max(direct_ ? problem_[i].damping : constant<Lane>(1), pivot);
    }
  }

  FUSEGRAD_NOINLINE void substitute() const {
    for (int i = 0; i < rows_; ++i) {
      for (int k = 0; k < i; ++k) vector_[i] -= row(i)[k] * vector_[k];
    }
    for (int i = 0; i < rows_; ++i) vector_[i] *= row(i)[i];
    for (int i = rows_ - 1; i > 0; --i) {
      for (int k = 0; k < i; ++k) vector_[k] -= row(i)[k] * vector_[i];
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
