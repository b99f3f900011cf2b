/// Sets aside a group's outliers, worst first.
///
/// Measuring every member again after each removal would take quadratic time. But one removal can add only a
/// little to the distance of a member with a small leverage. So each member keeps a bound on its distance,
/// and is measured again only when that bound is the largest of all.
#pragma once

#include <cmath>

#include "kernels/patterns/fold/leave_one_out.hpp"

namespace fusegrad::kernels {

/// A node of a tournament, which has the shape of `LeaveOneOut`'s tree. A leaf stands for a member and its
/// later copies, since the first of those that is left wins every tie among them.
struct Suspect {
  double bound;  ///< The member's distance when it was last measured, less the drift until then
  Index place;   ///< The place of that first copy
  Index leaf;
  Index round;       ///< In which it was measured
  Index next_heavy;  ///< A leaf
};

/// The gate's scratch.
struct GateMemory {
  double* nodes;             ///< For `LeaveOneOut`
  Suspect* suspects;         ///< [2 N]
  const Index* first_alike;  ///< [N], from `FindAlike`
  Index* first_copy;         ///< [N]: by that first member, a place
  Index* next_copy;          ///< [N]: by position, a place
};

template <class Real, class Dim>
class OutlierSearch {
 public:
  FUSEGRAD_KERNEL OutlierSearch(LeaveOneOut<Real, Dim>& group, const GateMemory& memory, std::size_t first)
      : group_(group),
        memory_(memory),
        suspects_(memory.suspects + 2 * first),
        next_copy_(memory.next_copy + first) {}

  /// `limit` is the largest squared distance that passes.
  FUSEGRAD_KERNEL void run(double limit) {
    for (bool done = false; !done; done = all_among<Among::group>(done)) {
      restart();
      done = true;
      FUSEGRAD_ONCE(crews) done = remove_outliers(limit);
    }
  }

 private:
  static constexpr Index kNone = -1;

  [[nodiscard]] FUSEGRAD_KERNEL Suspect& leaf(Index number) const {
    return suspects_[std::size_t{1} * group_.size() + number];
  }

  /// Returns whether none is left. If not, the bounds are of no more use.
  FUSEGRAD_KERNEL bool remove_outliers(double limit) {
    while (group_.good_count() > 2) {
      const Suspect worst = find_worst();
      const Distance distance = group_.distance(worst.place);
      // After huge outliers, the bounds are too coarse for those that are left.
      if (round_ > 0 && (distance.squared < 0x1p-40 * largest_ || distance.squared == kInfinity<double>))
        return false;
      if (!(distance.squared > limit * scale_ * scale_)) return true;
      group_.set_aside(worst.place, Status::gated);
      if (!allow_for(distance)) return false;
      FUSEGRAD_ONCE(crew) leaf(worst.leaf).place = next_copy_[worst.place];
      measure(worst.leaf);
      for (Index heavy = first_heavy(); heavy != kNone; heavy = leaf(heavy).next_heavy) measure(heavy);
    }
    return true;
  }

  /// Heavy members have no bound, and are measured in every round. The tree has no use for its node 0.
  [[nodiscard]] FUSEGRAD_KERNEL Index& first_heavy() const { return suspects_[0].next_heavy; }

  /// Measures every member. If a distance overflows, all means are scaled down until they can be compared.
  FUSEGRAD_NOINLINE void restart() {
    for (scale_ = 1; !measure_all() && scale_ > 0x1p-1020;) scale_ *= 0x1p-48;
    for (Index end = group_.size(); end > 1; end = above(end)) {
      FUSEGRAD_SHARE(group, node, above(end), end) play(node);
    }
    FUSEGRAD_ONCE(group) link_heavy();
  }

  FUSEGRAD_KERNEL bool measure_all() {
    group_.build(scale_);
    FUSEGRAD_ONCE(group) link_copies();
    const double heavy_from = min(kMostLightLeverage, 4 / std::sqrt(1.0 * group_.size()));
    round_ = 0;
    drift_ = largest_ = most_leverage_ = 0;
    FUSEGRAD_SHARE(crews, place, 0, group_.size()) {
      Suspect own{-kInfinity<double>, kNone, place, 0, kNone};
      if (first_copy_of(place) == place) {
        const Distance distance = group_.distance(place);
        const bool is_light = distance.leverage < heavy_from;
        own = {std::sqrt(distance.squared), place, place, 0, is_light ? kNone : place};
        largest_ = max(largest_, distance.squared);
        if (is_light) most_leverage_ = max(most_leverage_, distance.leverage);
      }
      FUSEGRAD_ONCE(crew) leaf(place) = own;
    }
    largest_ = max_among<Among::group>(largest_);
    most_leverage_ = max_among<Among::group>(most_leverage_);
    leverage_limit_ = 2 * most_leverage_;
    return largest_ < kInfinity<double>;
  }

  /// Until then, each heavy leaf names itself as the next.
  FUSEGRAD_KERNEL void link_heavy() const {
    first_heavy() = kNone;
    for (Index place = 0; place < group_.size(); ++place) {
      if (leaf(place).next_heavy != place) continue;
      leaf(place).next_heavy = first_heavy();
      first_heavy() = place;
    }
  }

  [[nodiscard]] FUSEGRAD_KERNEL Index& first_copy_of(Index place) const {
    return memory_.first_copy[memory_.first_alike[group_.member(place)]];
  }

  FUSEGRAD_KERNEL void link_copies() const {
    for (Index place = 0; place < group_.size(); ++place) first_copy_of(place) = kNone;
    for (Index place = group_.size() - 1; place >= 0; --place) {
      if (!group_.is_good(place)) continue;
      next_copy_[place] = first_copy_of(place);
      first_copy_of(place) = place;
    }
  }

  FUSEGRAD_KERNEL void play(std::size_t node) const {
    const Suspect& left = suspects_[2 * node];
    const Suspect& right = suspects_[2 * node + 1];
    const bool left_wins = left.bound != right.bound ? left.bound > right.bound : left.place < right.place;
    suspects_[node] = left_wins ? left : right;
  }

  FUSEGRAD_NOINLINE void measure(Index number) const {
    Suspect& own = leaf(number);
    const double bound =
        own.place != kNone ? std::sqrt(group_.distance(own.place).squared) - drift_ : -kInfinity<double>;
    FUSEGRAD_ONCE(crew) {
      own.bound = bound;
      own.round = round_;
      for (std::size_t node = (&own - suspects_) / 2; node > 0; node /= 2) play(node);
    }
  }

  [[nodiscard]] FUSEGRAD_KERNEL Suspect find_worst() const {
    while (suspects_[1].round != round_) measure(suspects_[1].leaf);
    return suspects_[1];
  }

  /// Adds to the drift the most that this removal adds to a light member's distance. Returns whether the
  /// bounds are still worth keeping.
  ///
  /// Take a removed member at the distance δ, and g = h/(1 − h). P grows by at most the factor 1 + g, and the
  /// fused mean moves by at most δ √g in P's metric. No light member is further away than δ, and none has a
  /// leverage above H.
  FUSEGRAD_KERNEL bool allow_for(const Distance& removed) {
    constexpr double kRoundingMargin = 1.01;
    if (!(removed.leverage < 0.5) || removed.squared == kInfinity<double>) return false;
    const double g = removed.leverage / (1 - removed.leverage);
    const double rest = 1 - most_leverage_;
    const double shift = std::sqrt(most_leverage_ * g / rest);
    most_leverage_ *= 1 + g;
    const double growth = (1 + shift) * std::sqrt(rest / (1 - most_leverage_));
    drift_ += kRoundingMargin * std::sqrt(removed.squared) * (growth - 1);
    ++round_;
    return most_leverage_ <= leverage_limit_;
  }

  LeaveOneOut<Real, Dim>& group_;
  const GateMemory& memory_;
  Suspect* suspects_;
  Index* next_copy_;

  // Since the last restart
  double scale_ = 1;
  double largest_ = 0;  // Squared distance
  double drift_ = 0;
  double most_leverage_ = 0;  // H
  double leverage_limit_ = 0;
  Index round_ = 0;
};

template <class Real>
struct Gate {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::scalar};

  Members<Real> members;
  GateMemory memory;
  double limit;

  [[nodiscard]] constexpr const Groups& whole_groups() const { return members.groups; }

  template <class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Real, Dim>& tile) const {
    LeaveOneOut<Real, Dim> group(members, memory.nodes, tile.first, tile.dim);
    if (group.size() > 2)
      OutlierSearch<Real, Dim>(group, memory, members.groups.offsets[tile.first]).run(limit);
  }
};

}  // namespace fusegrad::kernels
