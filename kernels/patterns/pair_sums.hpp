#pragma once

#include <cstddef>

#include "kernels/jobs.hpp"
#include "kernels/launch.hpp"

namespace fusegrad::kernels {

/// A GPU's `pairwise`, for a direct cost at a fixed size. No gradient of a pair reaches memory. cuda/pairs.cu
/// has the code.
///
/// A line is one estimate's pairs, or with `mirrored` one target's. An item is a piece of a line, and the
/// order of its sums follows from the line's length alone.
template <class Real>
struct PairSums {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::warp, .large = false};
  static constexpr Index kLongestPiece = 4096;

  MapJob job;  ///< A job for `Evaluate`, with a row of cost, status and grad_cost for each pair
  Index rows;
  Index columns;
  bool mirrored = false;  ///< Then the job's formula is the cost's `Mirror`.

  bool follows = false;  ///< Whether the statuses are those of an earlier launch, to which it adds its faults

  /// A pair with a fault on either side adds to no sum. So the first launch clears this flag, a mirrored one
  /// sets it if it adds a fault, and a third runs only then. It may be null.
  int* has_new_faults = nullptr;

  /// [pieces, lines, …], in `Real` if a line is one piece, and otherwise in float64. Either may be null.
  void* sum_mean = nullptr;
  void* sum_cov = nullptr;

  [[nodiscard]] constexpr Index lines() const { return mirrored ? columns : rows; }
  [[nodiscard]] constexpr Index length() const { return mirrored ? rows : columns; }
  [[nodiscard]] constexpr Index pieces() const { return (length() - 1) / kLongestPiece + 1; }
};

}  // namespace fusegrad::kernels
