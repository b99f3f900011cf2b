#pragma once

#include <cstddef>

#include "kernels/patterns/fold/run_tile.hpp"

namespace fusegrad::kernels {

/// An array that has a row for each member. Nobody wants one that is null.
template <class Value>
struct MemberArray {
  const Value* base;
  std::size_t stride;
  int row_size;
};

template <class Value>
FUSEGRAD_KERNEL MemberArray<Value> packed(const Value* base, int row_size) {
  return {base, static_cast<std::size_t>(row_size), row_size};
}

/// How many members ahead a kernel prefetches, if it takes them in turn.
inline constexpr Index kMembersAhead = 32;

/// Prefetches a tile of consecutive rows.
template <class Lane, class Value>
FUSEGRAD_KERNEL void fetch_from(Index first, const MemberArray<Value>& array) {
  if (array.base == nullptr) return;
  if (array.stride == static_cast<std::size_t>(array.row_size)) [[likely]]
    return prefetch_consecutive<Lane, kFirstCache>(array.base, first, array.stride, 0, array.row_size);
  if (array.stride <= std::size_t{2} * array.row_size) {  // Small gaps are quicker fetched than skipped.
    const Value* start = array.base + first * array.stride;
    for (std::size_t at = 0; at < kWidth<Lane> * array.stride; at += 64 / sizeof(Value))
      __builtin_prefetch(start + at, 0, kFirstCache);
    return;
  }
  prefetch<Lane>(array.base, rows_from<Lane>(first, first + kWidth<Lane>), array.stride, array.row_size);
}

template <class Lane, class Value>
FUSEGRAD_KERNEL void fetch_rows(const Rows<Lane>& rows, const MemberArray<Value>& array) {
  if (array.base != nullptr) prefetch<Lane>(array.base, rows, array.stride, array.row_size);
}

template <class Value>
FUSEGRAD_KERNEL void fetch_run(const Run& run, const MemberArray<Value>& array) {
  if (array.base == nullptr) return;
  const Value* start = array.base + run.first * array.stride;
  if (array.stride > std::size_t{2} * array.row_size + 64 / sizeof(Value)) {  // As in `fetch_from`
    for (Index member = 0; member < run.length; ++member, start += array.stride) {
      __builtin_prefetch(start, 0, kFirstCache);
      __builtin_prefetch(start + array.row_size - 1, 0, kFirstCache);
    }
    return;
  }
  const std::size_t last = (run.length - 1) * array.stride + array.row_size - 1;
  for (std::size_t at = 0; at < last; at += 64 / sizeof(Value))
    __builtin_prefetch(start + at, 0, kFirstCache);
  __builtin_prefetch(start + last, 0, kFirstCache);
}

/// Whether the matrices are so small that a step prefetches from all the arrays at once. Larger ones are left
/// to the loads and stores, which prefetch a strip at a time.
template <class Dim>
inline constexpr bool kPrefetchesAtOnce = Dim::kCapacity <= 4;

/// The runs of a tile, and those that the same lanes will take next. Short runs defeat the hardware's
/// prefetcher, so each step prefetches for that next tile.
template <class Lane, bool AtOnce>
class MemberRuns : public RunTile<Lane> {
 public:
  FUSEGRAD_KERNEL MemberRuns(const Groups& groups, const Pass& pass, Index first)
      : RunTile<Lane>(groups, pass, first), order_(groups.order) {
    if constexpr (kWidth<Lane> > 1) {
      if (pass.run_count - first < 2 * kWidth<Lane>) return;
      const Run* next = pass.runs + first + kWidth<Lane>;
      const Run& last = next[kWidth<Lane> - 1];
      next_first_ = next->first;
      const bool is_one_block = order_ == nullptr && last.length == next->length &&
                                last.first - next->first == (kWidth<Lane> - 1) * last.length;
      if (!is_one_block && last.length > 0) scattered_ = next;
      if (order_ != nullptr && pass.run_count - first >= 4 * kWidth<Lane>) {
        // Prefetching a tile's members must not wait for their numbers.
        FUSEGRAD_EACH(lane, kWidth<Lane>) {
          const Run& later = next[2 * kWidth<Lane> + lane];
          __builtin_prefetch(order_ + later.first);
          __builtin_prefetch(order_ + later.first + later.length);
        }
      }
    }
  }

  [[nodiscard]] FUSEGRAD_KERNEL Rows<Lane> members(Index step) const {
    return look_up(order_, this->inputs(step));
  }

  /// Returns the rows to prefetch at this step. With `AtOnce`, it prefetches them itself.
  template <class... Value>
  [[nodiscard]] FUSEGRAD_KERNEL Prefetch<Lane> plan_prefetch(Index step, MemberArray<Value>... arrays) const {
    if constexpr (kWidth<Lane> == 1) {
      return {};
    } else if (next_first_ < 0) {
      return {.fetched = true};
    } else if (scattered_ == nullptr) {
      // Members that lie together are fetched in the order of their addresses, whatever their lanes.
      const Index first = next_first_ + step * kWidth<Lane>;
      if constexpr (!AtOnce) return {.first = first};
      (fetch_from<Lane>(first, arrays), ...);
    } else if (AtOnce && order_ == nullptr) {
      // Several members share a cache line, so a step takes whole runs.
      for (Index lane = step; lane < kWidth<Lane>; lane += this->steps())
        (fetch_run(scattered_[lane], arrays), ...);
    } else {
      Rows<Lane> rows;
      FUSEGRAD_EACH(lane, kWidth<Lane>)
        rows[lane] = scattered_[lane].first + min(step, scattered_[lane].length - 1);
      rows = look_up(order_, rows);
      ((AtOnce || arrays.row_size == 1 ? fetch_rows<Lane>(rows, arrays) : void()), ...);
      if constexpr (!AtOnce) return {.consecutive = false, .rows = rows};
    }
    return {.fetched = true};
  }

  template <class Real, class Dim>
  [[nodiscard]] FUSEGRAD_KERNEL Prefetch<Lane> plan_result_prefetch(Index step, const GradientRows<Real>& out,
                                                                    Dim dim) const {
    return plan_prefetch(step, packed(out.status, 1), packed(out.value, 1), packed(out.grad_mean, dim),
                         packed(out.grad_cov, dim * dim));
  }

 private:
  const Index* order_;
  Index next_first_ = -1;           ///< Negative if no full tile follows
  const Run* scattered_ = nullptr;  ///< The next tile's runs, unless their members lie together
};

}  // namespace fusegrad::kernels
