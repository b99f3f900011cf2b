/// The threads of a warp that hold one group, a member each, and what they work out together. All the warp's
/// threads make each call, whichever groups they are in.
#pragma once

#include "kernels/cuda/warp.cuh"
#include "kernels/ops/rules/information.hpp"

namespace fusegrad::kernels {

class Segment {
 public:
  FUSEGRAD_KERNEL Segment(int head, int size) : head_(head), size_(size) {
    while (__ballot_sync(kWholeWarp, size > span_) != 0) span_ *= 2;
  }

  [[nodiscard]] FUSEGRAD_KERNEL int head() const { return head_; }
  [[nodiscard]] FUSEGRAD_KERNEL int size() const { return size_; }

  /// Returns a bit for each of its threads in which this holds, at that thread's place in the warp.
  [[nodiscard]] FUSEGRAD_KERNEL unsigned where(bool condition) const {
    return __ballot_sync(kWholeWarp, condition) & (kWholeWarp >> (kWarpSize - size_) << head_);
  }

  /// Returns the value of the first of these threads, or 0 if there is none.
  static FUSEGRAD_KERNEL double of_first(unsigned threads, double value) {
    const double found =
        __shfl_sync(kWholeWarp, value, max(__ffs(static_cast<int>(threads)) - 1, 0), kWarpSize);
    return threads != 0 ? found : 0;
  }

  /// Joins each entry of the arrays over its threads, by a tree whose shape follows from their number alone.
  /// `join` must commute, so that all get the same bits.
  template <class Join, class... Arrays>
  FUSEGRAD_KERNEL void join_all(const Join& join, Arrays&... arrays) const {
    FUSEGRAD_ROLLED for (int gap = 1; gap < span_; gap *= 2) {
      const int other = ((lane_in_warp() - head_) ^ gap) & -gap;  // The first of the neighbouring block
      (join_with(other, join, arrays), ...);
    }
  }

  template <class... Arrays>
  FUSEGRAD_KERNEL void sum(Arrays&... arrays) const {
    join_all([](auto a, auto b) { return a + b; }, arrays...);
  }

 private:
  template <class Join, class Values>
  FUSEGRAD_KERNEL void join_with(int other, const Join& join, Values& values) const {
    FUSEGRAD_FOR(k, 0, values.size()) {
      const auto theirs = __shfl_sync(kWholeWarp, values[k], (head_ + other) % kWarpSize, kWarpSize);
      if (other < size_) values[k] = join(values[k], theirs);
    }
  }

  int head_;
  int size_;
  int span_ = 1;  // A power of two that no segment of the warp exceeds
};

/// Gives what `InformationSum::merge` would, up to rounding. All members are at hand, so the centre can be
/// chosen first, and the rest is plain sums. A member that is not `used` has been cleared.
template <class Real, class Dim>
FUSEGRAD_KERNEL auto summary_of(const Segment& group, const InformationSum::Part<Real, Dim>& member,
                                bool used) {
  InformationSum::Summary<Real, Dim> total(member.centre.dim());
  total.count = __popc(group.where(used));
  total.centre_variance = member.centre_variance;
  group.join_all([](Real a, Real b) { return a < b ? a : b; }, total.centre_variance);
  FUSEGRAD_FOR(axis, 0, Dim::kCapacity) {
    const Real least = total.centre_variance[axis];
    const bool is_best = member.centre_variance[axis] == least && least < kInfinity<Real>;
    total.centre[axis] = Segment::of_first(group.where(is_best), member.centre[axis]);
  }
  total.information_vector =
      member.information * InformationSum::offset_of(member.centre, member.centre_variance, total.centre);
  total.information = member.information;
  group.sum(total.information_vector, total.information);
  return total;
}

}  // namespace fusegrad::kernels
