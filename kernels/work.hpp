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

/// Runs that are independent of each other, longest first.
struct Pass {
  const Run* runs;
  Index run_count;
  bool reads_members;       ///< or else summaries
  bool writes_groups;       ///< or else summaries
  const std::size_t* room;  ///< For weights: where each tile of runs has its part of `scratch`
};

template <class Real>
struct Work : PullBackJob<Real> {
  Pass pass{};
  bool admitted = false;        ///< Whether `member_status` is filled in already
  double* scratch = nullptr;    ///< Summaries, or the equations of the weights
  Real* information = nullptr;  ///< [N, d, d]: each member's S⁻¹, for the weights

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

}  // namespace fusegrad::kernels
