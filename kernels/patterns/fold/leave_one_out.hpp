/// Compares each member with the `information` fusion of the others in its group.
#pragma once

#include "kernels/linalg/field_cursor.hpp"
#include "kernels/patterns/fold/members.hpp"
#include "kernels/patterns/fold/pass.hpp"

namespace fusegrad::kernels {

/// A member's squared Mahalanobis distance from the others, over the axes that both sides have measured.
struct Distance {
  double squared;   ///< ∞ if it overflows
  Index dof;        ///< The degrees of freedom: how many axes those are
  double leverage;  ///< h = trace(P Y): a bound on the member's share of the information, in any direction
};

/// Up to this leverage, S − P does not cancel.
inline constexpr double kMostLightLeverage = 0.25;

/// In the tree below, the nodes from here up to `end` have both their children from `end` on.
constexpr Index above(Index end) { return end - end / 2; }

/// One group's good members, in a binary tree of summaries. Node k has the children 2k and 2k + 1, and the
/// members are the nodes from n on. Nothing is ever subtracted from a total, since that would cancel where
/// one member holds nearly all the information, or lies far away.
template <class Real, class Dim>
class LeaveOneOut {
 public:
  /// `nodes` has two summaries for each member of the batch.
  FUSEGRAD_KERNEL LeaveOneOut(const Members<Real>& members, double* nodes, Index group, Dim dim)
      : members_(members),
        first_(members.groups.offsets[group]),
        size_(members.groups.offsets[group + 1] - first_),
        nodes_(nodes + 2 * summary_size(dim) * first_),
        dim_(dim),
        all_(fused(Summary(dim))) {}

  [[nodiscard]] FUSEGRAD_KERNEL Index size() const { return size_; }
  [[nodiscard]] FUSEGRAD_KERNEL Index good_count() const { return good_count_; }
  [[nodiscard]] FUSEGRAD_KERNEL Index member(Index place) const {
    return members_.groups.member_at(first_ + place);
  }
  [[nodiscard]] FUSEGRAD_KERNEL bool is_good(Index place) const {
    return members_.status[member(place)] == Status::ok;
  }

  /// Every mean, and so every distance, is multiplied by `scale`. The group must not be empty.
  FUSEGRAD_KERNEL void build(double scale) {
    build(scale, [](Index /*member*/) { return true; });
  }

  /// Builds the tree of the members that `takes` accepts. The others are outsiders.
  template <class Predicate>
  FUSEGRAD_NOINLINE void build(double scale, const Predicate& takes) {
    scale_ = scale;
    FUSEGRAD_SHARE(crews, place, 0, size_) {
      Summary own(dim_);
      if (is_good(place) && takes(member(place)))
        InformationSum::merge(own, InformationSum::Member<Real, Dim>(estimate(place)));
      write(leaf(place), own);
    }
    for (Index end = size_; end > 1; end = above(end)) {
      FUSEGRAD_SHARE(crews, node, above(end), end) join(node);
    }
    fuse_all();
  }

  FUSEGRAD_KERNEL void set_aside(Index place, Status reason) {
    FUSEGRAD_ONCE(crew) members_.status[member(place)] = reason;
    write(leaf(place), Summary(dim_));
    for (std::size_t node = leaf(place) / 2; node > 0; node /= 2) join(node);
    fuse_all();
  }

  /// For a light member that is rᵀ(S − P)⁻¹r, with r its residual from the fusion of all.
  [[nodiscard]] FUSEGRAD_NOINLINE Distance distance(Index place) const {
    const auto own = estimate(place);
    const double leverage = dot(all_.cov, read(leaf(place)).information);
    if (leverage < kMostLightLeverage)
      return between(own, all_, own.cov - all_.cov, measured_axes(diagonal(own.cov)), leverage);
    Summary others(dim_);
    for (std::size_t node = leaf(place); node > 1; node /= 2) InformationSum::merge(others, read(node ^ 1));
    const auto rest = fused(others);
    return between(own, rest, own.cov + rest.cov,
                   both(measured_axes(others.centre_variance), measured_axes(diagonal(own.cov))), leverage);
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Distance distance_of_outsider(Index place) const {
    const auto own = estimate(place);
    const auto known = Vector<Real, Dim>(dim_, 0) < diagonal(all_.cov);
    return between(own, all_, own.cov + all_.cov, both(known, measured_axes(diagonal(own.cov))), 0);
  }

 private:
  using Summary = InformationSum::Summary<Real, Dim>;

  static FUSEGRAD_KERNEL Centred<Real, Dim> fused(Summary total) {
    return InformationSum{.partial = true}.fused(total);
  }

  static FUSEGRAD_NOINLINE Distance between(const Estimate<Real, Dim>& own, const Centred<Real, Dim>& others,
                                            Symmetric<Real, Dim> cov, const Vector<bool, Dim>& compared,
                                            double leverage) {
    set_diagonal(cov, only_on(compared, diagonal(cov), kInfinity<Real>));
    const Cholesky factors(cov);
    const Real squared =
        factors.solve(only_on(compared, narrow<Real>(own.mean - others.centre) - others.offset)).quadratic;
    const bool comparable = is_ok(first_fault(others.status, factors.status()));
    const double if_not_finite = comparable ? kInfinity<double> : 0;
    return {std::isfinite(squared) ? squared : if_not_finite, static_cast<Index>(count_axes<Real>(compared)),
            leverage};
  }

  [[nodiscard]] FUSEGRAD_KERNEL std::size_t leaf(Index place) const { return std::size_t{1} * size_ + place; }

  [[nodiscard]] FUSEGRAD_KERNEL Estimate<Real, Dim> estimate(Index place) const {
    auto own = load_screened<Real, true>(members_.rows, {member(place)}, dim_);
    own.mean *= scale_;
    return own;
  }

  [[nodiscard]] FUSEGRAD_NOINLINE Summary read(std::size_t node) const {
    const Index row = 0;
    Summary summary(dim_);
    summary.each_field(FieldCursor<false>{nodes_ + node * summary_size(dim_), &row, 0});
    return summary;
  }

  FUSEGRAD_NOINLINE void write(std::size_t node, Summary summary) const {
    const Index row = 0;
    summary.each_field(FieldCursor<true>{nodes_ + node * summary_size(dim_), &row, 0});
  }

  FUSEGRAD_NOINLINE void join(std::size_t node) const {
    Summary total = read(2 * node);
    InformationSum::merge(total, read(2 * node + 1));
    write(node, total);
  }

  FUSEGRAD_NOINLINE void fuse_all() {
    const Summary root = read(1);
    good_count_ = static_cast<Index>(root.count);
    all_ = fused(root);
  }

  const Members<Real>& members_;
  Index first_;
  Index size_;
  double* nodes_;
  Dim dim_;
  Centred<Real, Dim> all_;
  Index good_count_ = 0;
  double scale_ = 1;
};

/// Reports those distances: each member's normalised innovation squared. A bad member has NaN, over no axes.
template <class Real>
struct MeasureMembers {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::scalar};

  Members<Real> members;
  double* nodes;
  Real* nis;   ///< May be null.
  Index* dof;  ///< May be null.

  [[nodiscard]] constexpr const Groups& whole_groups() const { return members.groups; }

  template <class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Real, Dim>& tile) const {
    LeaveOneOut<Real, Dim> group(members, nodes, tile.first, tile.dim);
    if (group.size() > 0) group.build(1);
    FUSEGRAD_SHARE(crews, place, 0, group.size()) {
      const Distance distance = group.is_good(place)
                                    ? group.distance(place)
                                    : Distance{std::numeric_limits<double>::quiet_NaN(), 0, 0};
      FUSEGRAD_ONCE(crew) {
        if (nis != nullptr) nis[group.member(place)] = static_cast<Real>(distance.squared);
        if (dof != nullptr) dof[group.member(place)] = distance.dof;
      }
    }
  }
};

}  // namespace fusegrad::kernels
