/// Every number that shapes the GPU's work. None has been tuned on a card yet: they come from the sizes of
/// registers and shared memory, and from the rates of PCIe and of the cpu back end. bench/gpu/tune tries
/// others.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

namespace fusegrad::kernels::tuning {

/// In a block whose threads each hold an estimate. At d = 6 that takes 38 kB of shared memory, and leaves a
/// thread 255 registers.
inline constexpr unsigned kThreadsUpToD3 = 256;
inline constexpr unsigned kThreadsAboveD3 = 128;
constexpr unsigned threads_in_registers(int dim) { return dim <= 3 ? kThreadsUpToD3 : kThreadsAboveD3; }

// A `WarpTrip`. The least blocks on a multiprocessor bound a thread's registers.
inline constexpr unsigned kTripThreads = 128;
inline constexpr int kLeastTripBlocksUpToD3 = 4;
inline constexpr int kLeastTripBlocksAboveD3 = 2;
constexpr int least_trip_blocks(int dim) {
  return dim <= 3 ? kLeastTripBlocksUpToD3 : kLeastTripBlocksAboveD3;
}
inline constexpr int kTripWarps = 8192;  // A few times as many as a large card holds
inline constexpr int kMostTripIterations = 8;

/// In a block whose threads each hold a track. Tracks are few, so small blocks reach more multiprocessors.
inline constexpr unsigned kTrackThreads = 64;

/// In a block whose threads each take an estimate to the common frame.
inline constexpr unsigned kFrameThreads = 128;

/// In a block that works on pairs.
inline constexpr unsigned kPairThreads = 128;

/// Host arrays of up to so many pairs go to the card whole. More go in blocks, which bounds the memory.
inline constexpr std::size_t kMostHostPairs = std::size_t{1} << 24;

// Larger expressions would not fit in registers, or would take too long to compile.
inline constexpr int kMostCompiledDim = 6;
inline constexpr int kLongestCompiledTape = 400;

/// The driver reserves a kernel's local memory for every thread that the card can hold. An expression that
/// would take more is interpreted. cmake/report-registers holds the built kernels to their limits.
inline constexpr int kMostLocalBytes = 512;

struct TeamShape {
  int size;
  unsigned threads;  ///< In a block, whose teams' boards take at most 37 kB
  int least_blocks;  ///< On a multiprocessor, which bounds a thread's registers
};

inline constexpr unsigned kThreadsInTeamsOf8 = 128;
inline constexpr unsigned kThreadsInTeamsOf16 = 128;
inline constexpr unsigned kThreadsInTeamsOf32 = 64;
inline constexpr int kLeastBlocksOfTeamsOf8 = 4;
inline constexpr int kLeastBlocksOfTeamsOf16 = 2;
inline constexpr int kLeastBlocksOfTeamsOf32 = 4;
inline constexpr std::array kTeamShapes{TeamShape{8, kThreadsInTeamsOf8, kLeastBlocksOfTeamsOf8},
                                        TeamShape{16, kThreadsInTeamsOf16, kLeastBlocksOfTeamsOf16},
                                        TeamShape{32, kThreadsInTeamsOf32, kLeastBlocksOfTeamsOf32}};

constexpr TeamShape team_shape(int size) { return *std::ranges::find(kTeamShapes, size, &TeamShape::size); }

inline constexpr unsigned kSmallestCrew = 4;  // Whose doubles fill a sector of memory
inline constexpr unsigned kLargestCrew = 256;
inline constexpr unsigned kThreadsInCrews = 128;  // In a block of crews that have a warp or less

/// About as many as the registers allow. More would only wait, and hold memory meanwhile.
inline constexpr unsigned kCrewThreadsPerProcessor = 512;

/// For its gate or its weights, a larger group gets a block.
inline constexpr int kMostMembersInWarp = 128;

/// The most that a crew has of each kind.
struct ArraysAtOnce {
  unsigned vectors;
  unsigned triangles;
  unsigned squares;
};

// At least half as many again as any test takes. A crew can count 64 of a kind.
inline constexpr ArraysAtOnce kFewArrays{.vectors = 40, .triangles = 18, .squares = 11};
inline constexpr ArraysAtOnce kManyArrays{.vectors = 48, .triangles = 28, .squares = 16};
inline constexpr ArraysAtOnce kArraysOfTracks{.vectors = 64, .triangles = 48, .squares = 48};

/// Above this d, a crew scales a gradient, and not one thread.
inline constexpr int kMostRescaledAlone = 6;

/// For kernels that only move numbers.
inline constexpr unsigned kCopyThreads = 256;

// A chunk of a host batch has enough estimates to occupy the card, within these bounds. The smaller is about
// a millisecond of PCIe, beside which launches are cheap.
inline constexpr std::size_t kChunkRows = 8192;
inline constexpr std::size_t kChunkBytes = std::size_t{16} << 20;
inline constexpr std::size_t kMostChunkBytes = std::size_t{128} << 20;

/// One uploads, one computes and one downloads.
inline constexpr std::size_t kChunksInFlight = 3;

/// The memory of all the crews that work on one chunk.
inline constexpr std::size_t kMostCrewBytes = std::size_t{1} << 30;

// Above d = 32, a launch goes to cuBLAS in batches that fit in this much memory. Each item has so many arrays
// at most, which is a few more than any test takes.
inline constexpr std::size_t kMostBatchBytes = std::size_t{1} << 30;
inline constexpr unsigned kMatricesInBatch = 16;
inline constexpr unsigned kVectorsInBatch = 64;
inline constexpr std::size_t kBlasWorkspaceBytes = std::size_t{4} << 20;

/// A batch with an item for every so many of the threads that crews would have fills the card several times.
inline constexpr unsigned kCrewThreadsPerBatchItem = 8;

/// For a batch's entrywise steps, which go round until their entries are done.
inline constexpr unsigned kStepThreadsPerCrewThread = 8;

// `auto` sends a host batch to the GPU if the CPU would take `kLeastGain` times as long as the trip and the
// kernels.
inline constexpr double kEntryWork = 6;  // `kl` takes d + this much work for each entry of an estimate
inline constexpr double kCpuWorkPerSecond = 6e9;       // On one thread
inline constexpr double kGpuWorkPerSecond = 3e11;      // With the card full
inline constexpr double kCrewsWorkPerSecond = 1e11;    // A full card in crews or batches, above d = 32
inline constexpr double kGpuGroupWorkPerSecond = 1e8;  // On the gate or the weights of one group
inline constexpr double kTripBytesPerSecond = 8e9;     // One thread's copy to and from pinned memory
inline constexpr double kTripSeconds = 100e-6;         // Launches and waits
inline constexpr std::size_t kLeastTripBytes = 4096;   // A smaller batch never repays the trip.
inline constexpr double kStartSeconds = 0.5;           // Starting CUDA, the first time
inline constexpr double kLeastGain = 1.5;
inline constexpr double kIterativeWork = 15;  // Jacobi sweeps or optimal weights, beside `kl`

}  // namespace fusegrad::kernels::tuning
