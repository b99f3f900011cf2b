#pragma once

#include <cstdint>

#include "kernels/ops/rules/moments.hpp"
#include "kernels/patterns/fold/pull_back.hpp"

namespace fusegrad::kernels {

/// A GPU's `RoundTrip`, for a direct cost or a given loss, at a fixed size. Its items are the members. It
/// takes each group of up to `kLongestWarpTrip`, and leaves a longer one untouched. cuda/trip/ has the code.
///
/// Each thread of a group repeats its cost, which would make an iterative one slower than the separate steps.
/// The method is chosen while it runs, so that each cost is compiled once for all of them.
template <class Real>
struct WarpTrip {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::warp, .large = false};

  bool inverts;  ///< Which of the two methods it is
  Moments moments{};
  InformationSum information{};

  Members<Real> members;  ///< The members' groups need no offsets.
  const std::uint8_t* is_angle;
  bool unwraps;  ///< Whether the members' angles are still to be put on one turn
  Loss loss;
  GroupLosses<Real> given;
  MapJob cost;
  GradientRows<Real> out;
};

}  // namespace fusegrad::kernels
