#include "engine/execute/sparse_groups.hpp"

#include <algorithm>
#include <utility>

#include "engine/plan/check.hpp"

namespace fusegrad::engine {

void check_empty_groups(Index groups, std::size_t members, std::size_t bytes_each) {
  if (std::cmp_less_equal(groups, members) || (groups - members) * bytes_each <= kMostEmptyBytes) return;
  refuse("group holds ", groups - 1, " for only ", members,
         " estimates, and the rows of the empty groups would take over ", kMostEmptyBytes >> 20,
         " MiB; number the groups from 0 without gaps");
}

std::vector<Index> drop_needless_groups(Call& call, bool on_gpu) {
  if (call.grouping.count / 2 <= call.count || call.has_rows_for_groups()) return {};
  if (on_gpu) {
    check_empty_groups(call.grouping.count, call.count,
                       sizeof(double) * (call.sizes.d() + 2) * (call.sizes.d() + 2));
    return {};
  }
  const std::span<const Index> group = call.grouping.group;
  std::vector<Index> used(group.begin(), group.end());
  std::ranges::sort(used);
  used.erase(std::ranges::unique(used).begin(), used.end());
  std::vector<Index> numbers(group.size());
  std::ranges::transform(group, numbers.begin(), [&](Index number) {
    return static_cast<Index>(std::ranges::lower_bound(used, number) - used.begin());
  });
  call.grouping.group = numbers;
  call.grouping.count = static_cast<Index>(used.size());
  return numbers;
}

}  // namespace fusegrad::engine
