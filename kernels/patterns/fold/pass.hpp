/// How groups are cut into runs for a fold.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/jobs.hpp"

namespace fusegrad::kernels {

/// Consecutive members of one group, or consecutive summaries of its parts, for one lane to work on.
struct Run {
  Index first;
  Index length;
  Index output;  ///< A group, or a row of the summaries
};

/// A long group is cut into runs of this length. On a GPU, any group that is longer counts as long.
inline constexpr Index kLongestRun = 16;

/// The most members of a short group on a CPU, which one lane takes as a whole. A tile of them stays in the
/// second cache between its fusion and its gradients.
constexpr Index most_in_short_group(int dim) {
  if (dim <= 4) return 8 * kLongestRun;
  return dim <= 12 ? 2 * kLongestRun : kLongestRun;
}

inline constexpr Index kMostInShortGroup = most_in_short_group(1);

/// Runs that are independent of each other. The host lists them where it knows the groups' sizes, and puts
/// the longest of each tile first. On a GPU, asking for those would mean waiting for it, so each thread finds
/// its own (`find_run`).
struct Pass {
  const Run* runs = nullptr;  ///< Null if they are not listed
  Index run_count = 0;
  bool reads_members = true;  ///< or else summaries
  bool writes_groups = true;  ///< or else summaries

  // For runs that are not listed.
  int level = 0;       ///< The level in the fold's tree. Members are level 0.
  Index shortest = 0;  ///< A group with fewer members has no runs.
  Index longest = kLongestRun;
  Index first_input = 0;  ///< The row of the summaries at which this level starts
};

/// A group that is still long at the level below has at least as many places at `level` as it has summaries.
constexpr Index place_at(int level, Index member_position) { return member_position >> (3 * level); }

/// How many members or summaries a group of `size` has at `level`.
constexpr Index length_at(int level, std::int64_t size) {
  static_assert(kLongestRun == 1 << 4);
  return static_cast<Index>(((size - 1) >> (4 * level)) + 1);
}

/// The doubles that any rule's summary fits in.
constexpr std::size_t summary_size(int dim) { return 2 + 3 * dim + dim * (dim + 1) / 2; }

}  // namespace fusegrad::kernels
