#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/jobs.hpp"
#include "kernels/launch.hpp"

namespace fusegrad::kernels {

/// A row of 32-bit words for each member.
struct WordRows {
  const void* data = nullptr;
  std::size_t row_bytes = 0;
  std::size_t stride = row_bytes;

  [[nodiscard]] FUSEGRAD_KERNEL std::uint32_t word(Index row, std::size_t at_byte) const {
    std::uint32_t value = 0;
    std::memcpy(&value, static_cast<const char*>(data) + row * stride + at_byte, sizeof value);
    return value;
  }
};

/// Finds the members of one group whose rows have the same bits, by a hash table with linear probing.
struct FindAlike {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  Groups groups;
  WordRows keys[2];
  Index* slots;  ///< [2 N]
  Index* first;  ///< [N]: the group's first member that is like this one, which may be itself

  FUSEGRAD_KERNEL void operator()(Index group) const {
    constexpr Index kEmpty = -1;
    const std::size_t begin = groups.offsets[group];
    const std::size_t size = 2 * (groups.offsets[group + 1] - begin);
    Index* table = slots + 2 * begin;
    for (std::size_t slot = 0; slot < size; ++slot) table[slot] = kEmpty;
    for (Index at = groups.offsets[group]; at < groups.offsets[group + 1]; ++at) {
      const Index member = groups.member_at(at);
      std::size_t slot = (hash(member) >> 32) * size >> 32;
      while (table[slot] != kEmpty && !alike(table[slot], member)) slot = slot + 1 < size ? slot + 1 : 0;
      if (table[slot] == kEmpty) table[slot] = member;
      first[member] = table[slot];
    }
  }

 private:
  [[nodiscard]] FUSEGRAD_KERNEL std::uint64_t hash(Index member) const {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    std::uint64_t mixed = 0;
    for (const WordRows& key : keys) {
      for (std::size_t at = 0; at < key.row_bytes; at += sizeof(std::uint32_t))
        mixed = (mixed ^ (mixed >> 32) ^ key.word(member, at)) * kGoldenRatio;
    }
    return (mixed ^ (mixed >> 32)) * kGoldenRatio;
  }

  [[nodiscard]] FUSEGRAD_KERNEL bool alike(Index one, Index other) const {
    for (const WordRows& key : keys) {
      for (std::size_t at = 0; at < key.row_bytes; at += sizeof(std::uint32_t)) {
        if (key.word(one, at) != key.word(other, at)) return false;
      }
    }
    return true;
  }
};

}  // namespace fusegrad::kernels
