#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "engine/backends/backend.hpp"

namespace fusegrad::engine {
namespace {

/// Stores where each group starts among numbers that never fall, and where the last ends.
void find_offsets(std::span<const Index> group_of, std::span<Index> offsets) {
  const auto members = static_cast<Index>(group_of.size());
  const auto is_of = [&](Index group, std::int64_t at) { return at < members && group_of[at] == group; };
  // Groups are often of one size, so each is first tried at that of the first.
  Index size = 0;
  while (is_of(0, size)) ++size;
  Index group = 0;
  std::int64_t first = offsets[0] = 0;
  for (; size > 0 && is_of(group, first + size - 1) && !is_of(group, first + size); ++group)
    offsets[group + 1] = static_cast<Index>(first += size);
  if (group + 1 == std::ssize(offsets)) return;

  // The others get no branch, since nobody can predict where they end.
  const std::span rest = offsets.subspan(group);
  std::ranges::fill(rest.subspan(1), 0);
#pragma GCC unroll 8
  for (Index member = rest[0]; member < members; ++member) offsets[group_of[member] + 1] = member + 1;
  std::inclusive_scan(rest.begin(), rest.end(), rest.begin(), std::ranges::max);  // For the empty groups
}

}  // namespace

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
    find_offsets(group_of, offsets);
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
