#pragma once

#include <span>
#include <vector>

#include "host/node/group_memory.hpp"

namespace fusegrad::host {

/// Splits a group whose senders' clocks are far apart, so that one which is ahead does not make all the
/// others expire. Returns each member's part, numbered from 0 in the order of their times, or nothing if
/// there is only one part.
///
/// Clocks are far apart if neither the times of arrival nor `window` explain the gap between two members.
/// That takes ten windows, since a late message looks the same. If most senders are on the earlier side, it
/// takes one window, or the `expiry` in seconds at which they would expire.
std::vector<Index> split_by_clock(std::span<const GroupMemory::Entry* const> members,
                                  double ticks_in_a_second, std::chrono::nanoseconds window, double expiry);

}  // namespace fusegrad::host
