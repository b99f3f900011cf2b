#pragma once

#include <cstddef>
#include <functional>

#include "kernels/cuda/grid.cuh"

namespace fusegrad::emulator {

inline constexpr unsigned kMostThreadsPerBlock = 1024;
inline constexpr std::size_t kMostSharedBytes = std::size_t{48} << 10;

/// Runs every thread of a launch, one block after another, from the last to the first.
void run_grid(unsigned blocks, kernels::BlockShape block, std::size_t shared_bytes,
              const std::function<void()>& thread);

}  // namespace fusegrad::emulator
