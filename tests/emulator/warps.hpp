#pragma once

#include <cstddef>
#include <functional>

namespace fusegrad::emulator {

inline constexpr std::size_t kMostSharedBytes = std::size_t{48} << 10;

/// Runs every thread of a launch, one warp after another, from the last to the first.
void run_grid(unsigned blocks, unsigned threads, std::size_t shared_bytes,
              const std::function<void()>& thread);

}  // namespace fusegrad::emulator
