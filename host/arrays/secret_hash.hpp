#pragma once

#include <cstdint>
#include <random>

namespace fusegrad::host {

/// Multiplies by a random odd number, so that no sender can pick keys that fall into one slot of a table.
inline std::uint32_t secret_hash(std::uint64_t key) {
  static const std::uint64_t kSecret =
      (std::uint64_t{std::random_device()()} << 32) | std::random_device()() | 1;
  key *= kSecret;
  return ((key ^ (key >> 32)) * kSecret) >> 32;  // One product alone spreads a run of keys unevenly.
}

}  // namespace fusegrad::host
