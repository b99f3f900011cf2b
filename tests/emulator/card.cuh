/// bench/gpu/tuning/card.cuh, on the emulator.
#pragma once

#include <cstddef>
#include <cstring>
#include <forward_list>
#include <vector>

#include "kernels/cuda/table.hpp"
#include "tests/emulator/warps.hpp"

namespace fusegrad::card {

inline void* allocate(std::size_t bytes) {
  static std::forward_list<std::vector<std::byte>> blocks;
  return blocks.emplace_front(bytes, std::byte{0xff}).data();
}

inline void copy(void* to, const void* from, std::size_t bytes) { std::memcpy(to, from, bytes); }

inline void launch(const kernels::Grid& grid, const kernels::GridArguments& arguments) {
  emulator::run_grid(grid.blocks, grid.block, grid.shared_bytes, [&] { grid.function(arguments); });
}

inline void wait() {}

}  // namespace fusegrad::card
