#pragma once

#include <algorithm>
#include <cstddef>

#include "fusegrad/rule.hpp"
#include "kernels/linalg/cholesky.hpp"
#include "kernels/linalg/matrix_products.hpp"
#include "kernels/linalg/products.hpp"

namespace fusegrad::kernels {

/// Up to this many members, the Newton system has a row for each. Beyond, its rank is the smaller number.
constexpr Index most_for_direct_weights(int dim) { return dim * dim; }

/// A shift of weight along which f curves less than this, for each unit of weight, counts as a tie.
inline constexpr double kTieCurvature = 1e-8;

/// The numbers that the solver keeps about a member, matrices aside.
inline constexpr std::size_t kWeightFields = 12;

/// The lanes of scratch that the weights of a group of `size` need.
constexpr std::size_t weights_scratch_size(std::size_t size, std::size_t dim) {
  const std::size_t rows = std::min(size, dim * dim);
  return size * (kWeightFields + dim * (dim + 1) / 2 + dim * dim) + rows * (rows + 1) / 2 + rows;
}

/// So much for each member is enough for groups of any size.
constexpr std::size_t weights_scratch_per_member(std::size_t dim) {
  return (weights_scratch_size(dim * dim, dim) - 1) / (dim * dim) + 1;
}

/// What the solver knows about one member of the group in each lane.
template <class Lane>
struct WeightedMember {
  Lane free;    ///< 1 if its weight may move. 0 for padding or a bad member, whose other numbers are 0 too.
  Lane weight;  ///< w
  Lane slack;   ///< z, the multiplier of w ≥ 0
  Lane share;   ///< t = −∂f/∂w. At the optimum it is 1 where w > 0, and at most 1 elsewhere.
  Lane stiffness;  ///< Hᵢᵢ
  Lane damping;    ///< What the Newton system adds to Hᵢᵢ
  Lane rhs;        ///< Into the Newton system
  Lane step;       ///< and out of it
  Lane slack_step;
  Lane goal;  ///< This and the next two are for the solver's own use.
  Lane solution;
  Lane saved;
};

/// The choice of a group's weights: minimise f(w), which is (log det P)/d or log trace P, for
/// P = (Σ wᵢYᵢ)⁻¹. There is one group in each lane, and the numbers are in `weights_scratch_size` lanes of
/// scratch.
///
/// f's Hessian is held as the Gram matrix Hᵢⱼ = ⟨aᵢ, aⱼ⟩ of a d × d feature for each member. With P = RRᵀ
/// and Bᵢ = RᵀYᵢR, let U be I or Rᵀ, scaled to length 1. Then tᵢ = ⟨BᵢU, U⟩, and aᵢ is BᵢU for `det` and
/// √2 BᵢU − (√2 − 1) tᵢU for `trace`.
template <class Lane, class Dim>
class WeightProblem {
 public:
  using Member = WeightedMember<Lane>;
  static_assert(sizeof(Member) == kWeightFields * sizeof(Lane));

  FUSEGRAD_KERNEL WeightProblem(Lane* scratch, Index size, Dim dim, Weights objective)
      : members_(reinterpret_cast<Member*>(scratch)),
        matrices_(scratch + size * kWeightFields),
        size_(size),
        dim_(dim),
        by_trace_(objective == Weights::trace),
        whitener_(dim) {}

  [[nodiscard]] FUSEGRAD_KERNEL Index size() const { return size_; }
  [[nodiscard]] FUSEGRAD_KERNEL Dim dim() const { return dim_; }
  FUSEGRAD_KERNEL Member& operator[](Index i) const { return members_[i]; }

  /// A thread of a crew gets only some of them.
  template <class Action>
  FUSEGRAD_KERNEL void each_member(const Action& action) const {
    FUSEGRAD_SHARE(group, i, 0, size_) action(members_[i]);
  }

  // Every sum over the members goes in their order, so that a bad one among them changes no bit.

  /// Σ term(member).
  template <class Term>
  [[nodiscard]] FUSEGRAD_KERNEL Lane sum(const Term& term) const {
    Lane total{};
    FUSEGRAD_ONCE(group)
      for (Index i = 0; i < size_; ++i) total += term(members_[i]);
    return sum_among<Among::group>(total);
  }

  /// Σ factor(i) × entries(i)[k], for each k below `count`. Those who have `sums` in common must wait for
  /// each other before and after.
  template <Among Sharers>
  FUSEGRAD_KERNEL void sum_each(const auto& factor, const auto& entries, int count, Lane* sums) const {
    FUSEGRAD_PARTITION(Sharers, k, 0, count) {
      Lane total{};
      for (Index i = 0; InCrew<Dim> && i < size_; ++i) total += factor(i) * entries(i)[k];
      sums[k] = total;
    }
    for (Index i = 0; !InCrew<Dim> && i < size_; ++i) {  // A single thread reads each member once.
      const Lane x = factor(i);
      const Lane* own = entries(i);
      for (int k = 0; k < count; ++k) sums[k] += x * own[k];
    }
  }

  [[nodiscard]] FUSEGRAD_KERNEL const Lane* feature(Index i) const { return matrices_of(i) + packed_size(); }

  /// The scratch after the members', for the Newton system.
  [[nodiscard]] FUSEGRAD_KERNEL Lane* spare_scratch() const { return matrices_of(size_); }

  FUSEGRAD_KERNEL void set_information(Index i, const Symmetric<Lane, Dim>& y) { pack(y, matrices_of(i)); }

  [[nodiscard]] FUSEGRAD_KERNEL Symmetric<Lane, Dim> information(Index i) const {
    return unpack<SymmetricShape>(matrices_of(i), dim_);
  }

  /// Changes coordinates so that Σ Yᵢ = I. Ill-conditioning then costs one fixed error in the data, and not
  /// new noise in every iteration.
  FUSEGRAD_NOINLINE void whiten() {
    whitener_ = Cholesky(total(&Member::free)).inverse_root();
    FUSEGRAD_SHARE(crews, i, 0, size_) set_information(i, sandwich(whitener_, information(i)));
  }

  /// Σ xᵢYᵢ, for a field x.
  [[nodiscard]] FUSEGRAD_NOINLINE Symmetric<Lane, Dim> total(Lane Member::* factor) const {
    Symmetric<Lane, Dim> result(dim_);
    FUSEGRAD_TOGETHER(crew)
      sum_each<Among::crew>([&](Index i) { return members_[i].*factor; },
                            [&](Index i) { return matrices_of(i); }, packed_size(), &result[0]);
    return result;
  }

  /// Finds each member's share, stiffness and feature at the present weights.
  FUSEGRAD_NOINLINE void linearise() {
    const auto whitener = Cholesky(total(&Member::weight)).inverse_root();
    const Square<Lane, Dim> unit = unit_of(whitener);
    const auto right = product(transposed(whitener), unit);
    const Lane stretch = constant<Lane>(by_trace_ ? std::numbers::sqrt2 : 1);
    FUSEGRAD_SHARE(crews, i, 0, size_) {
      auto image = product(product(whitener, information(i)), right);
      const Lane share = dot(image, unit);
      image *= stretch;
      image += ((1 - stretch) * share) * unit;  // Now the feature
      const Lane stiffness = dot(image, image);
      FUSEGRAD_ONCE(crew) {
        members_[i].share = share;
        members_[i].stiffness = stiffness;
      }
      pack(image, matrices_of(i) + packed_size());
    }
  }

 private:
  [[nodiscard]] FUSEGRAD_KERNEL int packed_size() const { return SymmetricShape::size(dim_); }

  [[nodiscard]] FUSEGRAD_KERNEL Lane* matrices_of(Index i) const {
    return matrices_ + static_cast<std::size_t>(i) * (packed_size() + dim_ * dim_);
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Square<Lane, Dim> unit_of(const Lower<Lane, Dim>& whitener) const {
    if (by_trace_) {
      const auto root = product(whitener, whitener_);
      return (1 / sqrt(dot(root, root))) * root;
    }
    return (1 / sqrt(constant<Lane>(dim_))) * full(identity<Lane>(dim_));
  }

  Member* members_;
  Lane* matrices_;  // For each member, its packed Y and then its feature
  Index size_;
  Dim dim_;
  bool by_trace_;
  Lower<Lane, Dim> whitener_;
};

}  // namespace fusegrad::kernels
