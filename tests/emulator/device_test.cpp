/// The emulator is worth something only if it catches what a GPU would punish.
#include "device.cuh"

#include <cmath>
#include <numeric>
#include <stdexcept>
#include <vector>

#include <gmock/gmock.h>

#include "tests/emulator/controls.hpp"

namespace fusegrad::engine {
namespace {

using testing::Each;
using testing::IsNan;

constexpr unsigned kCount = 64;

__global__ void number_threads(double* out) {
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  out[thread] = thread;
}

/// Each thread takes the number of its neighbour.
__global__ void swap_in_pairs(double* out, bool with_barrier) {
  fusegrad_shared_memory[threadIdx.x] = threadIdx.x;
  if (with_barrier) __syncwarp();
  out[threadIdx.x ^ 1U] = fusegrad_shared_memory[threadIdx.x ^ 1U];
}

__global__ void wait_in_a_branch(double* /*out*/) {
  if (threadIdx.x % 2 == 0) __syncwarp();
}

__global__ void see_who_is_here(double* out) { out[threadIdx.x] = threadIdx.x % 32 < 3 ? __activemask() : 0; }

/// Each team of eight takes the number of one thread, and its teams go different ways.
__global__ void share_in_teams(double* out, unsigned team_mask, int from) {
  const unsigned mask = team_mask << threadIdx.x % 32 / 8 * 8;
  if (threadIdx.x / 8 % 2 == 0) {
    out[threadIdx.x] = __shfl_sync(mask, 1.0 * threadIdx.x, from, from < 8 ? 8 : 16);
  } else {
    out[threadIdx.x] = __ballot_sync(mask, threadIdx.x % 8 == 1);
  }
}

/// Each thread takes the number of one in the other warp.
__global__ void swap_between_warps(double* out, bool with_barrier) {
  fusegrad_shared_memory[threadIdx.x] = threadIdx.x;
  with_barrier ? __syncthreads() : __syncwarp();
  out[threadIdx.x ^ 32U] = fusegrad_shared_memory[threadIdx.x ^ 32U];
}

/// Each warp passes its numbers round on a board, which is right only if it has one of its own.
__global__ void swap_on_boards(double* out, unsigned boards) {
  double* board = fusegrad_shared_memory + threadIdx.x / 32 % boards * 32;
  board[threadIdx.x % 32] = threadIdx.x;
  __syncwarp();
  if (blockIdx.x == 1) out[threadIdx.x ^ 1U] = board[threadIdx.x % 32 ^ 1U];
}

__global__ void wait_in_one_warp(double* /*out*/) {
  if (threadIdx.x < 32) __syncthreads();
}

/// Each half of a warp waits only for itself, and then reads what the other wrote.
[[maybe_unused]] __global__ void swap_between_halves(double* out) {
  fusegrad_shared_memory[threadIdx.x] = threadIdx.x;
  __syncwarp(0xffffU << (threadIdx.x & 16U));
  out[threadIdx.x ^ 16U] = fusegrad_shared_memory[threadIdx.x ^ 16U];
}

class Emulator : public testing::Test {
 protected:
  Emulator() {
    std::iota(numbers.begin(), numbers.end(), 0);
    testing::FLAGS_gtest_death_test_style = "threadsafe";  // After a plain fork, TSan sees races everywhere.
  }

  [[nodiscard]] std::vector<double> contents(void* by) const {
    std::vector<double> values(kCount);
    device.download(by, values.data(), memory, kCount * sizeof(double));
    device.synchronise(by);
    return values;
  }

  template <class... More>
  std::vector<double> after(void (*kernel)(double*, More...), unsigned threads, More... more) const {
    device.launch(stream.get(), kernel, 1, {threads}, kCount * sizeof(double), memory, more...);
    return contents(stream.get());
  }

  Device device{0};
  Buffer stream = device.make_stream();
  Buffer buffer = device.allocate(kCount * sizeof(double));
  double* memory = static_cast<double*>(buffer.get());
  std::vector<double> numbers = std::vector<double>(kCount);
};

TEST_F(Emulator, RunsEveryThreadOfEveryBlock) {
  device.launch(stream.get(), number_threads, 4, {kCount / 4}, 0, memory);
  EXPECT_EQ(contents(stream.get()), numbers);
}

TEST_F(Emulator, StartsEachLifeOfMemoryAsNan) {
  EXPECT_THAT(contents(stream.get()), Each(IsNan()));
  EXPECT_EQ(after(number_threads, kCount), numbers);
  device.reuse(stream.get(), memory, kCount * sizeof(double));
  EXPECT_THAT(contents(stream.get()), Each(IsNan()));
}

TEST_F(Emulator, CatchesAMissingBarrier) {
  EXPECT_EQ(after(swap_in_pairs, kCount, true), numbers);
#ifdef __SANITIZE_THREAD__
  EXPECT_DEATH(after(swap_in_pairs, kCount, false), "data race");
#else
  EXPECT_THAT(after(swap_in_pairs, kCount, false), testing::Contains(IsNan()));
#endif
}

TEST_F(Emulator, CatchesABarrierThatSomeThreadsMiss) {
  EXPECT_DEATH(after(wait_in_a_branch, kCount), "never reach");
}

TEST_F(Emulator, CatchesAMissingBlockBarrier) {
  EXPECT_EQ(after(swap_between_warps, kCount, true), numbers);
  EXPECT_DEATH(after(wait_in_one_warp, kCount), "of a block .* never reach");
#ifdef __SANITIZE_THREAD__
  EXPECT_DEATH(after(swap_between_warps, kCount, false), "data race");
  EXPECT_DEATH(after(swap_between_halves, kCount), "data race");
#else
  EXPECT_THAT(after(swap_between_warps, kCount, false), testing::Contains(IsNan()));
#endif
}

TEST_F(Emulator, CatchesWarpsThatShareABoard) {
  const auto with_boards = [&](unsigned boards) {
    device.launch(stream.get(), swap_on_boards, 2, {kCount}, kCount * sizeof(double), memory, boards);
    return contents(stream.get());
  };
  EXPECT_EQ(with_boards(2), numbers);
#ifdef __SANITIZE_THREAD__
  EXPECT_DEATH(with_boards(1), "data race");
#else
  EXPECT_NE(with_boards(1), numbers);
#endif
}

TEST_F(Emulator, ShufflesAndVotesWithinTeams) {
  const std::vector<double> values = after(share_in_teams, kCount, 0xffU, 5);
  EXPECT_EQ(values[16], 21);
  EXPECT_EQ(values[40], 1U << 9);
}

TEST_F(Emulator, CatchesAWrongMask) {
  EXPECT_DEATH(after(share_in_teams, kCount, 0x7fU, 5), "not in its own mask");
  EXPECT_DEATH(after(share_in_teams, kCount, 0xffU, 9), "reads a thread that is not in its mask");
  EXPECT_DEATH(after(share_in_teams, kCount, 0x1ffU, 5), "never reach");
}

TEST_F(Emulator, KnowsWhichThreadsAreTogether) { EXPECT_EQ(after(see_who_is_here, kCount)[33], 0b111); }

TEST_F(Emulator, CatchesAMissingStreamWait) {
  const Buffer other = device.make_stream();
  const Buffer written = device.make_event();
  device.launch(stream.get(), number_threads, 1, {kCount}, 0, memory);
  device.record(stream.get(), written.get());
  EXPECT_THAT(contents(other.get()), Each(IsNan()));
  EXPECT_FALSE(device.has_happened(written.get()));
  device.wait_for(other.get(), written.get());
  EXPECT_EQ(contents(other.get()), numbers);
}

TEST_F(Emulator, CatchesAHostReadOfDeviceMemory) {
  EXPECT_DEATH(static_cast<void>(*static_cast<volatile double*>(memory)), "");
}

TEST_F(Emulator, CatchesAWritePastTheEnd) { EXPECT_DEATH(after(number_threads, kCount + 1), ""); }

#ifdef __SANITIZE_ADDRESS__
TEST_F(Emulator, CatchesAWritePastWhatWasAskedOfAPooledBlock) {
  device.reuse(stream.get(), memory, sizeof(double));
  EXPECT_DEATH(after(number_threads, 2), "use-after-poison.*WRITE of size 8");
}
#endif

TEST_F(Emulator, RefusesALaunchThatNoGpuTakes) {
  EXPECT_THROW(device.launch(stream.get(), number_threads, 0, {32}, 0, memory), std::logic_error);
  EXPECT_THROW(device.launch(stream.get(), number_threads, 1, {1025}, 0, memory), std::logic_error);
  EXPECT_THROW(device.launch(stream.get(), number_threads, 1, {32}, 49153, memory), std::logic_error);
}

TEST_F(Emulator, FailsTheAllocationThatItIsToldTo) {
  emulator::Controls& controls = *fusegrad_emulator_controls();
  controls.failing_allocation = controls.allocations + 2;
  EXPECT_NE(device.allocate(8), nullptr);
  EXPECT_THROW(static_cast<void>(device.allocate(8)), OutOfMemory);
  EXPECT_NE(device.allocate(8), nullptr);
}

}  // namespace
}  // namespace fusegrad::engine
