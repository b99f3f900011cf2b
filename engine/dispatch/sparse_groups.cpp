#include "engine/dispatch/sparse_groups.hpp"

#include <algorithm>
#include <utility>

#include "engine/dispatch/check.hpp"

namespace fusegrad::engine {

void check_empty_groups(Index groups, std::size_t members, std::size_t bytes_each) {
  if (std::cmp_less_equal(groups, members) || (groups - members) * bytes_each <= kMostEmptyBytes) return;
  refuse("group holds ", groups - 1, " for only ", members,
         " estimates, and the rows of the empty groups would take over ", kMostEmptyBytes >> 20,
         " MiB; number the groups from 0 without gaps");
}

bool has_needless_groups(const Call& call) {
  return call.grouping.count / 2 > call.count && !call.has_rows_for_groups();
}

std::vector<Index> without_gaps(std::span<const Index> group) {
  std::vector<Index> used(group.begin(), group.end());
  std::ranges::sort(used);
  used.erase(std::ranges::unique(used).begin(), used.end());
  std::vector<Index> numbers(group.size());
  std::ranges::transform(group, numbers.begin(), [&](Index number) {
    return static_cast<Index>(std::ranges::lower_bound(used, number) - used.begin());
  });
  return numbers;
}

}  // namespace fusegrad::engine
