/// Every number that shapes the GPU's work. None has been tuned on a card yet: they come from the sizes of
/// registers and shared memory, and from the rates of PCIe and of the cpu back end.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

namespace fusegrad::kernels::tuning {

struct LaunchShape {
  int most_dim;
  unsigned threads;  ///< In a block
};

/// The last two are also the capacities of the run-time sizes. Those keep their matrices in local memory,
/// which the driver reserves for every thread that the GPU can hold, and the smaller spares the usual
/// dimensions most of that. Beyond the last, cuBLAS and cuSOLVER take over.
inline constexpr std::array kLaunchShapes{
    LaunchShape{.most_dim = 3, .threads = 256},
    LaunchShape{.most_dim = 6, .threads = 128},  // 38 kB of shared memory, and up to 255 registers a thread
    LaunchShape{.most_dim = 12, .threads = 128},
    LaunchShape{.most_dim = 32, .threads = 64},
};

struct TeamShape {
  int size;
  unsigned threads;  ///< In a block, whose teams' boards take at most 37 kB
  int least_blocks;  ///< On a multiprocessor, which bounds a thread's registers
};

inline constexpr std::array kTeamShapes{
    TeamShape{.size = 8, .threads = 128, .least_blocks = 4},
    TeamShape{.size = 16, .threads = 128, .least_blocks = 2},
    TeamShape{.size = 32, .threads = 64, .least_blocks = 4},
};

constexpr TeamShape team_shape(int size) { return *std::ranges::find(kTeamShapes, size, &TeamShape::size); }

/// For kernels that only move numbers.
inline constexpr unsigned kCopyThreads = 256;

// A chunk of a host batch has enough estimates to occupy the card, within these bounds. The smaller is about
// a millisecond of PCIe, beside which launches are cheap.
inline constexpr std::size_t kChunkRows = 8192;
inline constexpr std::size_t kChunkBytes = std::size_t{16} << 20;
inline constexpr std::size_t kMostChunkBytes = std::size_t{128} << 20;

/// One uploads, one computes and one downloads.
inline constexpr std::size_t kChunksInFlight = 3;

/// The scratch of all threads that interpret an expression at once.
inline constexpr std::size_t kMostScratchBytes = std::size_t{256} << 20;

// `auto` sends a host batch to the GPU if the CPU would take `kLeastGain` times as long as the trip and the
// kernels.
inline constexpr double kEntryWork = 6;  // `kl` takes d + this much work for each entry of an estimate
inline constexpr double kCpuWorkPerSecond = 6e9;        // On one thread
inline constexpr double kGpuWorkPerSecond = 3e11;       // With the card full
inline constexpr double kGpuThreadWorkPerSecond = 2e7;  // On one thread, with its matrices in local memory
inline constexpr double kTripBytesPerSecond = 8e9;      // One thread's copy to and from pinned memory
inline constexpr double kTripSeconds = 100e-6;          // Launches and waits
inline constexpr double kStartSeconds = 0.5;            // Starting CUDA, the first time
inline constexpr double kLeastGain = 1.5;
inline constexpr double kIterativeWork = 15;  // Jacobi sweeps or optimal weights, beside `kl`

constexpr unsigned threads_for(int dim) {
  for (const LaunchShape& shape : kLaunchShapes) {
    if (dim <= shape.most_dim) return shape.threads;
  }
  return kLaunchShapes.back().threads;
}

}  // namespace fusegrad::kernels::tuning
