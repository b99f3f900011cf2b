/// The gate of `robust`, for a group that may hold gross outliers. Its limit grows with the scatter of the
/// other members, so that covariances which are only understated lose nobody.
///
/// Outliers drag the fused mean, and so make the scatter look large enough to excuse them. The scatter is
/// therefore measured from the group's core: the majority of its members that lie nearest the rest.
#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/patterns/fold/gate.hpp"
#include "kernels/patterns/fold/outliers.hpp"

namespace fusegrad::kernels {

template <class Real, class Dim>
class ScaledSearch {
 public:
  FUSEGRAD_KERNEL ScaledSearch(const Members<Real>& members, const MemberDistances<Real>& distances,
                               LeaveOneOut<Real, Dim>& tree, Index group)
      : tree_(tree), nis_(distances.nis), axes_(distances.axes), group_(members, distances, group) {}

  /// The scatter is measured again after each round of removals, since they may have lowered it.
  FUSEGRAD_KERNEL void run(OutlierSearch<Real, Dim>& search, double gate) {
    if (const double limit = measure_all() ? group_.survey(gate).limit : group_.kUndecided;
        limit != group_.kUndecided) {
      FUSEGRAD_ONCE(group) group_.set_aside_beyond(limit);
      return;
    }
    for (Index count = good_count(); count > 2;) {
      const double scale = scale_of_gate(count);
      search.run(gate * scale);
      const Index left = good_count();
      if (left == count || scale == 1) return;
      count = left;
      measure_all();
    }
  }

 private:
  [[nodiscard]] FUSEGRAD_KERNEL Index good_count() const {
    Index count = 0;
    group_.each([&](Index /*member*/) { ++count; });
    return count;
  }

  /// Returns whether no distance overflowed. If one did, all are scaled down until they can be compared.
  FUSEGRAD_NOINLINE bool measure_all() {
    double scale = 1;
    for (; !measure(scale, kInfinity<Real>, -1) && scale > 0x1p-1020;) scale *= 0x1p-48;
    return scale == 1;
  }

  /// Measures each member against the core: those with an NIS of at most `edge`, except for `worst`. Returns
  /// whether all distances are finite.
  FUSEGRAD_NOINLINE bool measure(double scale, Real edge, Index worst) {
    const auto is_core = [&](Index member) { return member != worst && !(nis_[member] > edge); };
    tree_.build(scale, is_core);
    double largest = 0;
    FUSEGRAD_SHARE(crews, place, 0, tree_.size()) {
      if (!tree_.is_good(place)) continue;
      const Index member = tree_.member(place);
      const double squared =
          (is_core(member) ? tree_.distance(place) : tree_.distance_of_outsider(place)).squared;
      largest = max(largest, squared);
      FUSEGRAD_ONCE(crew) nis_[member] = static_cast<Real>(squared);
    }
    return max_among<Among::group>(largest) < kInfinity<double>;
  }

  [[nodiscard]] FUSEGRAD_NOINLINE double scale_of_gate(Index count) {
    Index worst = -1;
    group_.each([&](Index member) { worst = worst < 0 || nis_[member] > nis_[worst] ? member : worst; });
    const double edge = ranked(count / 2, [&](Index member) -> double { return nis_[member]; });
    measure(1, static_cast<Real>(edge), worst);
    const double scatter = ranked((count - 1) / 2, [&](Index member) {
      return member == worst ? kInfinity<double> : nis_[member] / honest_median(axes_[member]);
    });
    return gate_scale(scatter, count - 1);
  }

  /// Returns the value that has `rank` others before it. None is negative, so their bits are in the same
  /// order. It bisects those, since it has nowhere to sort.
  template <class Value>
  [[nodiscard]] FUSEGRAD_KERNEL double ranked(Index rank, const Value& value_of) const {
    const auto bits_of = [](double value) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, &value, sizeof bits);
      return bits;
    };
    double low = 0;
    for (double high = kInfinity<double>; low < high;) {
      const std::uint64_t middle = (bits_of(low) + bits_of(high)) / 2;
      Index up_to_middle = 0;
      double below = low;
      double above = high;
      group_.each([&](Index member) {
        const double value = value_of(member);
        const bool is_low = bits_of(value) <= middle;
        up_to_middle += is_low ? 1 : 0;
        below = is_low ? max(below, value) : below;
        above = is_low ? above : min(above, value);
      });
      (up_to_middle > rank ? high : low) = up_to_middle > rank ? below : above;
    }
    return low;
  }

  LeaveOneOut<Real, Dim>& tree_;
  Real* nis_;
  const Real* axes_;
  GroupDistances<Real> group_;
};

template <class Real>
struct SearchSuspects {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::scalar, .fixed_sizes = true};

  Gate<Real> gate;
  MemberDistances<Real> distances;
  const Verdict* verdicts;

  [[nodiscard]] constexpr const Groups& whole_groups() const { return gate.members.groups; }

  template <class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Real, Dim>& tile) const {
    const Index group = tile.rows()[0];
    if (verdicts[group] != Verdict::suspect) return;
    LeaveOneOut<Real, Dim> tree(gate.members, gate.memory.nodes, group, tile.dim);
    OutlierSearch<Real, Dim> search(tree, gate.memory, gate.members.groups.offsets[group]);
    ScaledSearch<Real, Dim>(gate.members, distances, tree, group).run(search, gate.limit);
  }
};

}  // namespace fusegrad::kernels
