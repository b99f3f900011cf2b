#pragma once

#include <cstddef>
#include <cstring>
#include <span>

#include "engine/backends/backend.hpp"
#include "engine/plan/refit.hpp"

namespace fusegrad::engine {

/// The first is ok, and each equals the next. The library compares bytes in SIMD.
inline bool are_all_ok(std::span<const Status> status) {
  return status.empty() ||
         (status[0] == Status::ok &&
          std::memcmp(status.data(), status.data() + 1, status.size_bytes() - sizeof(Status)) == 0);
}

/// Adds the groups' costs in the order of the groups, so that the order of the members changes no bit.
template <class Real>
double total_in_any_order(std::span<const Real> cost, std::span<const Status> status, Grouping grouping) {
  const Arena::Scope scope;
  if (grouping.count == 0) grouping.count = extremes_of(grouping.group).second + 1;
  const ScratchVector<Index> numbers = close_gaps(grouping);
  ScratchVector<Real> of_group(grouping.count);
  for (std::size_t member = 0; member < cost.size(); ++member) {
    if (status[member] == Status::ok) of_group[grouping.group[member]] = cost[member];
  }
  double total = 0;
  for (const Real own : of_group) total += own;
  return total;
}

/// The sum of the costs of the items that were used. If they are members of groups, each has its group's
/// cost, which counts once. The grouping may lack its count, but its `sorted` is trusted.
template <class Real>
double total_cost(std::span<const Real> cost, std::span<const Status> status, const Grouping& grouping = {}) {
  double total = 0;
  if (grouping.group.empty()) {
    for (std::size_t item = 0; item < cost.size(); ++item)
      total += status[item] == Status::ok ? cost[item] : 0;
    return total;
  }
  if (grouping.sorted || never_falls(grouping.group)) {
    // Groups are often of one size, so the rest of each is first taken to be as long as that of the one
    // before.
    for (std::size_t member = 0, rest = 0; member < cost.size(); ++member) {
      if (status[member] != Status::ok) continue;
      total += cost[member];
      const auto is_own = [&](std::size_t later) {
        return member + later < cost.size() && grouping.group[member + later] == grouping.group[member];
      };
      if (!is_own(rest)) rest = 0;
      while (is_own(rest + 1)) ++rest;
      member += rest;
    }
    return total;
  }
  return total_in_any_order(cost, status, grouping);
}

}  // namespace fusegrad::engine
