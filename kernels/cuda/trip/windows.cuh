/// Partitions the groups among the warps of a `WarpTrip`. A warp has those that begin in its window of the
/// sorted members, and in each iteration it takes as many as its threads can hold. It finds them from the
/// group numbers alone.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cuda/table.hpp"
#include "kernels/cuda/trip/iteration.cuh"
#include "kernels/cuda/tuning.hpp"

namespace fusegrad::kernels {

/// A window's last iteration is seldom full, so windows are the longest that still fill the card.
constexpr Index trip_window(Index members) {
  const Index iterations = members / (kWarpSize * tuning::kTripWarps);
  return kWarpSize *
         (iterations < tuning::kMostTripIterations ? iterations + 1 : tuning::kMostTripIterations);
}

template <class Cost, class Real, int D>
__global__ void __launch_bounds__(tuning::kTripThreads, tuning::least_trip_blocks(D))
    run_trips(const __grid_constant__ GridArguments arguments) {
  const auto& job = arguments.kernel<WarpTrip<Real>>();
  const Groups& groups = job.members.groups;
  const std::int64_t count = groups.offsets != nullptr ? groups.offsets[groups.count] : groups.member_count;
  const auto group_at = [&](std::int64_t at) {
    return at >= 0 && at < count ? groups.group_of[groups.member_at(static_cast<Index>(at))] : -1;
  };
  auto& shared = reinterpret_cast<TripSlots<Real, D>*>(fusegrad_shared_memory)[threadIdx.x / kWarpSize];
  const int lane = lane_in_warp();
  const Index window = trip_window(groups.member_count);
  std::int64_t first = thread_number() / kWarpSize * window;
  for (const std::int64_t end = first + window < count ? first + window : count; first < end;) {
    const std::int64_t at = first + lane;
    const Index group = group_at(at);
    const unsigned heads = __ballot_sync(kWholeWarp, group >= 0 && group != group_at(at - 1));
    const unsigned later_tails = __ballot_sync(kWholeWarp, group >= 0 && group != group_at(at + 1)) >> lane;
    const int head = last_bit(heads & (kWholeWarp >> (kWarpSize - 1 - lane)));  // −1 if it began earlier
    const bool works = group >= 0 && head >= 0 && later_tails != 0 && first + head < end;
    const unsigned working = __ballot_sync(kWholeWarp, works);
    if (working == 0) {
      first += heads > 1 ? __ffs(static_cast<int>(heads & ~1U)) - 1 : kWarpSize;
      continue;
    }
    const Segment segment(works ? head : lane,
                          works ? lane + __ffs(static_cast<int>(later_tails)) - head : 1);
    const Index member = groups.member_at(static_cast<Index>(works ? at : first + last_bit(working)));
    TripIteration<Cost, Real, D>(job, shared, {member, groups.group_of[member], segment, works}).run();
    first += last_bit(working) + 1;
  }
}

template <class Cost, class Real, int D>
Grid trips_for(Index members) {
  constexpr unsigned kWarps = tuning::kTripThreads / kWarpSize;
  static_assert(kWarps * sizeof(TripSlots<Real, D>) <= 48 << 10, "more would need leave from the driver");
  return {.function = run_trips<Cost, Real, D>,
          .block = {tuning::kTripThreads},
          .blocks = blocks_for(members, kWarps * trip_window(members)),
          .shared_bytes = kWarps * sizeof(TripSlots<Real, D>)};
}

}  // namespace fusegrad::kernels
