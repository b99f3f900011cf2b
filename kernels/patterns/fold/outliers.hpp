/// The steps of `robust` that every group takes. They cost about as much as the fold, and clear nearly all
/// honest groups. The others go on to outlier_search.hpp.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/ops/rules/robust.hpp"
#include "kernels/patterns/fold/pull_back.hpp"

namespace fusegrad::kernels {

/// What has become of a group's members.
enum class Verdict : std::uint8_t { unchanged, trimmed, suspect };

/// Each member's normalised innovation squared (NIS) against the others in its group.
template <class Real>
struct MemberDistances {
  Real* nis;   ///< [N]. NaN if it is not known yet.
  Real* axes;  ///< [N]: how many the member has measured
};

/// Finds each NIS as rᵀ(S − P)⁻¹r, where r and P come from the fusion of all. S − P cancels for a member that
/// holds nearly all the information, so that one gets NaN.
template <class Real>
struct MeasureFromFused {
  static constexpr KernelTraits kTraits{.fixed_sizes = true};

  Members<Real> members;
  FusedRows<Real> fused_rows;
  bool equal_weights;  ///< Whether the fused covariance is n P
  MemberDistances<Real> out;

  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Lane, Dim>& tile) const {
    const Rows<Lane> rows = tile.rows();
    const Rows<Lane> groups = look_up(members.groups.group_of, rows);
    const Prefetch<Lane> nothing{.fetched = true};
    const auto own =
        load_screened<Lane, true>(members.rows, rows, tile.dim, prefetch_members(tile) ? &nothing : nullptr);
    prefetch_groups(tile);
    auto fused = load_fused<Lane>(fused_rows, groups, tile.dim);
    if (equal_weights) fused.cov *= 1 / fused.count;

    const auto variances = diagonal(own.cov);
    const auto measured = measured_axes(variances);
    const auto rest = own.cov - fused.cov;
    const Cholesky factors(rest);
    const Lane nis =
        factors.solve(only_on(measured, membership(rows, groups, own.mean, fused).residual)).quadratic;
    const auto keeps_digits = [](Lane whole, Lane left) {
      return left >= 0x1p14F * kUnitRoundoff<Lane> * whole;
    };
    const auto is_known =
        is_ok(factors.status()) && on_every_axis(on_each_axis(keeps_digits, variances, diagonal(rest)));
    store<Lane>(out.nis, rows, select(is_known, nis, constant<Lane>(std::numeric_limits<Real>::quiet_NaN())));
    store<Lane>(out.axes, rows, count_axes<Lane>(measured));
  }

 private:
  /// Returns false if it leaves that to the loads.
  template <class Lane, class Dim>
  [[nodiscard]] FUSEGRAD_KERNEL bool prefetch_members(const Tile<Lane, Dim>& tile) const {
    if constexpr (kWidth<Lane> > 1 && kPrefetchesAtOnce<Dim>) {
      const Index later = tile.first + 2 * kMembersAhead;
      fetch_from<Lane>(later, members.means(tile.dim));
      fetch_from<Lane>(later, members.covariances(tile.dim));
      fetch_from<Lane>(later + kMembersAhead, packed(members.groups.group_of, 1));
      fetch_from<Lane>(later, packed(out.nis, 1));
      fetch_from<Lane>(later, packed(out.axes, 1));
      return true;
    }
    return false;
  }

  /// The groups of members that are not sorted lie at random places.
  template <class Lane, class Dim>
  FUSEGRAD_KERNEL void prefetch_groups(const Tile<Lane, Dim>& tile) const {
    if constexpr (kWidth<Lane> > 1) {
      if (members.groups.order == nullptr || tile.items.count - tile.first < kMembersAhead + kWidth<Lane>)
        return;
      const Rows<Lane>& later = rows_at<Lane>(members.groups.group_of + tile.first + kMembersAhead);
      prefetch<Lane>(fused_rows.mean, later, tile.dim, 1);
      prefetch<Lane>(fused_rows.remainder, later, tile.dim, 1);
      fetch_rows<Lane>(later, packed(fused_rows.cov, tile.dim * tile.dim));
    }
  }
};

/// The distances of one group's good members.
template <class Real>
class GroupDistances {
 public:
  /// Stands for a limit that only the search can find.
  static constexpr double kUndecided = 0;

  FUSEGRAD_KERNEL GroupDistances(const Members<Real>& members, const MemberDistances<Real>& all, Index group)
      : members_(members), all_(all), group_(group) {}

  /// Calls `visit(member)` for each good member, in order.
  template <class Visitor>
  FUSEGRAD_KERNEL void each(const Visitor& visit) const {
    const Groups& groups = members_.groups;
    for (Index at = groups.offsets[group_], end = groups.offsets[group_ + 1]; at < end; ++at) {
      if (const Index member = groups.member_at(at); members_.status[member] == Status::ok) visit(member);
    }
  }

  struct Survey {
    double limit;  ///< The largest NIS that passes, or ∞ if all do
    double axes;   ///< The sum over the members within the gate
  };

  /// The limit needs no search if the members past the gate are too few and too near to have moved the
  /// others' distances, as those that chance puts there are.
  [[nodiscard]] FUSEGRAD_KERNEL Survey survey(double gate) const {
    Index count = 0;
    Index beyond = 0;
    bool is_far = false;
    double squares = 0;
    double axes = 0;
    each([&](Index member) {
      const double nis = all_.nis[member];
      ++count;
      if (nis <= gate) [[likely]] {
        squares += nis;
        axes += all_.axes[member];
      } else {
        ++beyond;
        is_far = is_far || !(nis <= kFarthestByChance * gate);
      }
    });
    if (beyond == 0 || count <= 2) return {kInfinity<double>, axes};
    const bool by_chance =
        !is_far && count >= kFewestForChance && beyond <= max(1, count / kMembersForOneByChance);
    if (!by_chance || squares > kMostScatterByChance * axes) return {kUndecided, 0};
    return {gate * max(1.0, squares / max(axes, 1.0)), axes};
  }

  /// Returns whether any member was past the limit.
  FUSEGRAD_KERNEL bool set_aside_beyond(double limit) const {  // NOLINT(modernize-use-nodiscard): it writes.
    bool some = false;
    each([&](Index member) {
      if (all_.nis[member] <= limit) return;
      members_.status[member] = Status::gated;
      some = true;
    });
    return some;
  }

 private:
  const Members<Real>& members_;
  const MemberDistances<Real>& all_;
  Index group_;
};

template <class Real>
struct JudgeGroups {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  Members<Real> members;
  MemberDistances<Real> distances;
  double gate;
  Verdict* verdicts;
  float* least_axes;  ///< [G]: no more than the members that stay have measured between them

  FUSEGRAD_KERNEL void operator()(Index number) const {
    const GroupDistances<Real> group(members, distances, number);
    const auto [limit, axes] = group.survey(gate);
    least_axes[number] = static_cast<float>(axes);
    if (limit == group.kUndecided) {
      verdicts[number] = Verdict::suspect;
    } else {
      const bool trims = limit < kInfinity<double> && group.set_aside_beyond(limit);
      verdicts[number] = trims ? Verdict::trimmed : Verdict::unchanged;
    }
  }
};

/// Widens the covariance of each group whose members disagree.
template <class Real>
struct Widen {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  Members<Real> members;
  MemberDistances<Real> distances;
  const float* least_axes;
  FusedRows<Real> fused;
  std::size_t dim;
  bool equal_weights;
  Widening* widenings;

  FUSEGRAD_KERNEL void operator()(Index group) const {
    widenings[group] = {};
    // The 0.999 quantile for ν degrees of freedom is over ν + √(19ν + 77).
    const double fewest = max(0.0, least_axes[group] - static_cast<double>(dim));
    const double excess = fused.agreement[group] - fewest;
    if (excess * std::abs(excess) < 19 * fewest + 77 || fused.status[group] != Status::ok) return;
    Real* cov = fused.cov + group * dim * dim;
    double degrees = 0;
    GroupDistances<Real>(members, distances, group).each([&](Index member) {
      degrees += distances.axes[member];
    });
    for (std::size_t axis = 0; axis < dim; ++axis) degrees -= cov[axis * dim + axis] > 0 ? 1 : 0;
    const Widening widening =
        Widening::of(fused.agreement[group], degrees, equal_weights ? fused.count[group] : 1);
    if (widening.factor == 1) return;

    widenings[group] = widening;
    bool fits = true;
    for (std::size_t k = 0; k < dim * dim; ++k) {
      const double entry = cov[k] * widening.factor;
      fits = fits && std::abs(entry) < kUnmeasuredVariance<Real> && std::abs(entry) <= kLargest<Real>;
      cov[k] = fits ? static_cast<Real>(entry) : 0;
    }
    if (fits) return;
    fused.status[group] = Status::not_finite;
    fused.count[group] = 0;
    blank(fused.mean, group, dim);
    blank(fused.cov, group, dim * dim);
    blank(fused.agreement, group, 1);
  }
};

}  // namespace fusegrad::kernels
