/// What the steps of fusing and pulling back share, on the cpu and cuda back ends.
#pragma once

#include <algorithm>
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

/// The longest run of a fold.
inline constexpr Index kLongestRun = 16;

/// Runs that are independent of each other. The host lists them, longest first, where it knows the groups'
/// sizes. On a GPU, asking for those would mean waiting for it, so each thread finds its own (`find_run`).
struct Pass {
  const Run* runs = nullptr;  ///< Null if they are not listed
  Index run_count = 0;
  bool reads_members = true;          ///< or else summaries
  bool writes_groups = true;          ///< or else summaries
  const std::size_t* room = nullptr;  ///< For weights: where each listed tile has its part of `scratch`

  // For runs that are not listed.
  int level = 0;  ///< Of the fold's tree; members are level 0.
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

template <class Real>
struct Work : PullBackJob<Real> {
  Pass pass{};
  bool admitted = false;        ///< Whether `member_status` is filled in already
  double* scratch = nullptr;    ///< Summaries, or the equations of the weights
  Real* information = nullptr;  ///< [N, d, d]: each member's S⁻¹, for the weights

  // For `SumTerms`.
  double* terms = nullptr;   ///< [N, term_count]
  double* totals = nullptr;  ///< [G, term_count]
  int term_count = 0;

  // For pulling back through optimal weights; rules/pull_back.hpp says what they are.
  double* response = nullptr;       ///< [N]
  Real* shared_response = nullptr;  ///< [G, d, d]
};

/// What one lane of a step is on the CPU. In a CUDA thread it is always a scalar.
enum class LaneKind : std::uint8_t {
  scalar,  ///< For work that branches
  simd,
  simd_float64,  ///< Whatever the job's precision
};

struct ScalarStep {
  static constexpr LaneKind kLanes = LaneKind::scalar;
  static constexpr bool kFixedSizes = false;
};

/// The room, in doubles, that any rule's summary fits in.
constexpr std::size_t summary_size(int dim) { return 1 + 3 * dim + dim * (dim + 1) / 2; }

/// Up to this many members, the weights' Newton system has a row for each. Beyond, its rank is the
/// smaller number.
constexpr Index most_for_direct_weights(int dim) { return dim * dim; }

/// The numbers that the weights' solver keeps about a member, matrices aside.
inline constexpr std::size_t kWeightFields = 12;

/// The room, in lanes, that the weights of a group of `size` need.
constexpr std::size_t weights_room(std::size_t size, std::size_t dim) {
  const std::size_t rows = std::min(size, dim * dim);
  return size * (kWeightFields + dim * (dim + 1) / 2 + dim * dim) + rows * (rows + 1) / 2 + rows;
}

/// So much for each member is enough for groups of any size.
constexpr std::size_t weights_room_each(std::size_t dim) {
  return (weights_room(dim * dim, dim) - 1) / (dim * dim) + 1;
}

}  // namespace fusegrad::kernels
