/// Marks the work that CUDA threads share when they hold one item together, as a crew (cuda/crew/). A team
/// (cuda/team/) heeds only `FUSEGRAD_ONCE`. Under any other execution policy, each mark is a plain loop or
/// nothing.
///
/// All of a crew's threads run the whole kernel, and have the same scalars. But they have only one copy of
/// each array, so every write to memory must stand under one of these marks. Reads need none. A kernel on
/// whole groups gives each group several crews, which have arrays of their own and share the group's scratch.
///
/// - `FUSEGRAD_SHARE(among, i, begin, end)` is a loop whose iterations are partitioned. No iteration may
///   read what another writes. The sharers wait for each other before and after the loop.
/// - `FUSEGRAD_SPREAD(i, begin, end)` is the same among a crew, and is unrolled as `FUSEGRAD_FOR` is.
/// - `FUSEGRAD_ONCE(among)` leaves a statement to the first sharer, and also waits before and after.
/// - `FUSEGRAD_TOGETHER(among)` only waits, and `FUSEGRAD_OWN(among, i, begin, end)` only partitions.
///
/// A loop that is split across crews may contain a barrier for one crew. No other split loop may.
#pragma once

#include <cstdint>

namespace fusegrad::kernels {

enum class Among : std::uint8_t {
  crew,   ///< The threads that hold one item
  crews,  ///< The crews of one group
  group,  ///< All their threads
};

#define FUSEGRAD_OWN(among, ...) FUSEGRAD_PARTITION(Among::among, __VA_ARGS__)
#define FUSEGRAD_SHARE(among, ...) \
  FUSEGRAD_TOGETHER(among)         \
    FUSEGRAD_OWN(among, __VA_ARGS__)

#ifndef FUSEGRAD_IN_CREWS

// NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is being declared.
#define FUSEGRAD_PARTITION(sharers, i, begin, end) for (int i = (begin), i##_end = (end); i < i##_end; ++i)
#define FUSEGRAD_SPREAD FUSEGRAD_FOR
#define FUSEGRAD_TOGETHER(among)
#ifndef FUSEGRAD_ONCE
#define FUSEGRAD_ONCE(among)
#endif

// These join the sharers' results, and give each of them the same bits.

template <Among Sharers, class Lane>
constexpr Lane sum_among(Lane x) {
  return x;
}

template <Among Sharers, class Lane>
constexpr Lane max_among(Lane x) {
  return x;
}

template <Among Sharers, class Condition>
constexpr Condition all_among(Condition holds) {
  return holds;
}

#endif

}  // namespace fusegrad::kernels
