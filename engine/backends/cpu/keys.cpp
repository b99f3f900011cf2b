#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "engine/backends/backend.hpp"

namespace fusegrad::engine {

/// There is one branch for each block, so that the comparisons can be SIMD.
bool never_falls(std::span<const Index> numbers) {
  constexpr std::size_t kBlock = 64;
  for (; numbers.size() > kBlock; numbers = numbers.subspan(kBlock)) {
    Index falls = 0;
#pragma GCC unroll 16
    for (std::size_t k = 0; k < kBlock; ++k) falls |= numbers[k + 1] < numbers[k] ? -1 : 0;
    if (falls != 0) return false;
  }
  return std::ranges::is_sorted(numbers);
}

/// The x86 baseline has no SIMD minimum of integers. So a block is first asked whether it changes anything.
std::pair<Index, Index> extremes_of(std::span<const Index> numbers) {
  constexpr std::size_t kBlock = 64;
  Index lowest = 0;
  Index highest = -1;
  for (; !numbers.empty(); numbers = numbers.subspan(std::min(kBlock, numbers.size()))) {
    const std::span block = numbers.first(std::min(kBlock, numbers.size()));
    Index outside = block.size() < kBlock ? -1 : 0;
    if (outside == 0) {
#pragma GCC unroll 16
      for (std::size_t k = 0; k < kBlock; ++k)
        outside |= (block[k] < lowest ? -1 : 0) | (block[k] > highest ? -1 : 0);
    }
    if (outside == 0) continue;
    for (const Index number : block) {
      lowest = std::min(lowest, number);
      highest = std::max(highest, number);
    }
  }
  return {lowest, highest};
}

/// Open addressing, since a node for each key makes `std::unordered_map` several times slower. A slot
/// holds a position in `kept`, and the message kept there holds the key.
Index select_newest(const NewestJob& job) {
  constexpr Index kEmpty = -1;
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  std::vector<Index> slots(std::bit_ceil(2 * static_cast<std::size_t>(job.count)), kEmpty);
  const int spare_bits = std::countl_zero<std::uint64_t>(slots.size() - 1);
  Index kept_count = 0;
  for (Index message = 0; message < job.count; ++message) {
    const std::uint64_t key = job.key(message);
    const std::uint64_t mixed = key * kGoldenRatio;
    std::size_t slot = ((mixed ^ (mixed >> 32)) * kGoldenRatio) >> spare_bits;
    while (slots[slot] != kEmpty && job.key(job.kept[slots[slot]]) != key)
      slot = (slot + 1) & (slots.size() - 1);
    if (slots[slot] == kEmpty) {
      slots[slot] = kept_count;
      job.kept[kept_count++] = message;
    } else if (Index& best = job.kept[slots[slot]]; job.supersedes(message, best)) {
      best = message;
    }
  }
  return kept_count;
}

Groups sort_by_group(const Grouping& grouping, Workspace& workspace) {
  const std::span group_of = grouping.group;
  const auto members = static_cast<Index>(group_of.size());
  const std::span offsets(workspace.scratch<Index>(grouping.count + 1), grouping.count + 1);
  Groups groups{grouping.count, members, group_of.data(), nullptr, offsets.data()};

  // Counting is slow on sorted input, where each increment waits for the one before.
  if (grouping.sorted || never_falls(group_of)) {
    offsets[0] = 0;
    // Groups are often of one size, so each is first tried at that of the one before.
    for (Index group = 0, size = 0, first = 0; group < grouping.count; ++group) {
      const auto rest = group_of.subspan(first);
      const auto is_own = [&](Index at) { return std::cmp_less(at, rest.size()) && rest[at] == group; };
      if (size > 0 && !is_own(size - 1)) size = 0;
      while (is_own(size)) ++size;
      offsets[group + 1] = first += size;
    }
    return groups;
  }

  auto* order = workspace.scratch<Index>(members);
  std::ranges::fill(offsets, 0);
  for (const Index group : group_of) ++offsets[group];
  std::inclusive_scan(offsets.begin(), offsets.end(), offsets.begin());
  for (Index member = members - 1; member >= 0; --member) order[--offsets[group_of[member]]] = member;
  groups.order = order;
  return groups;
}

}  // namespace fusegrad::engine
