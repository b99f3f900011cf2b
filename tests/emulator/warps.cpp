/// A block's threads are fibres, each of which runs alone until it waits or ends. In an even block, each warp
/// runs as far as it can before the next. In an odd one, the warps take turns at every wait. A GPU may take
/// either order, and those are the likeliest to show a missing barrier.
///
/// This file is compiled without the thread sanitizer, which is told only of the order that CUDA promises.
#include "tests/emulator/warps.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <ranges>
#include <utility>

#include "tests/emulator/fibre.hpp"
#include "tests/emulator/trace.hpp"

EmulatedIndex gridDim;
EmulatedIndex blockIdx;
EmulatedIndex blockDim;
EmulatedIndex threadIdx;
alignas(64) double fusegrad_shared_memory[fusegrad::emulator::kMostSharedBytes / sizeof(double)];

namespace fusegrad::emulator {
namespace {

constexpr unsigned kWarpSize = kernels::kWarpSize;

[[noreturn]] void fail(const char* cause) {
  std::fprintf(stderr, "emulator: %s\n", cause);
  std::abort();
}

struct Copy {
  void* to;
  const void* from;
  std::size_t bytes;
};

/// The thread sanitizer knows a barrier by an address. It takes turns with two, so that a quick thread's next
/// wait does not count for a slow one's last.
struct BarrierName {
  std::array<char, 2> addresses{};
  unsigned openings = 0;

  [[maybe_unused]] char* now() { return &addresses[openings % 2]; }
};

void take_threads();

struct Lane {
  EmulatedIndex index;
  const void* call_site = nullptr;
  unsigned mask = 0;
  std::uint64_t offered = 0;
  Fibre fibre{take_threads};
  std::size_t copy_count = 0;
  std::array<Copy, 64> copies{};
};

template <class Action>
void for_each_bit(unsigned bits, const Action& action) {
  for (; bits != 0; bits &= bits - 1) action(std::countr_zero(bits));
}

/// A warp has a bit for each of its threads in one of the four states, or in none once the thread has ended.
struct Warp {
  unsigned ready = 0;
  unsigned at_mask = 0;
  unsigned at_barrier = 0;
  unsigned at_block_barrier = 0;
  std::array<std::uint64_t, kWarpSize> exchanged{};  // What each thread offered at its last barrier
  std::array<Lane, kWarpSize> lanes;

  // By the first thread and the width of a mask.
  FUSEGRAD_TSAN(std::array<std::array<BarrierName, 7>, kWarpSize> names{};
                BarrierName & name_of(unsigned mask) {
                  return names[std::countr_zero(mask)][std::bit_width(1U * std::popcount(mask))];
                })

  /// Runs each ready thread to its next wait, and opens what they all have reached.
  void take_turn();

  void open_barriers() {
    for (unsigned unseen = at_barrier; unseen != 0;) {
      const unsigned mask = lanes[std::countr_zero(unseen)].mask;
      unsigned present = 0;
      for_each_bit(mask & unseen, [&](int k) { present |= lanes[k].mask == mask ? 1U << k : 0; });
      unseen &= ~present;
      if (present != mask) continue;
      ready |= mask;
      FUSEGRAD_TSAN(++name_of(mask).openings;)
    }
    at_barrier &= ~ready;
    for_each_bit(ready, [&](int k) { exchanged[k] = lanes[k].offered; });
  }

  void gather_at_mask() {
    const void* call_site = lanes[std::countr_zero(at_mask)].call_site;
    for_each_bit(at_mask, [&](int k) { ready |= lanes[k].call_site == call_site ? 1U << k : 0; });
    for_each_bit(ready, [&](int k) { lanes[k].mask = ready; });
    at_mask &= ~ready;
  }
};

// The emulator runs one launch at a time.
const std::function<void()>* body = nullptr;
Warp* own_warp = nullptr;
unsigned own_lane = 0;
FUSEGRAD_TSAN(char launched; char finished; BarrierName block_barrier;)

Lane& own() { return own_warp->lanes[own_lane]; }

void Warp::take_turn() {
  own_warp = this;
  while (ready != 0) {
    own_lane = std::bit_width(ready) - 1;
    ready &= ~(1U << own_lane);
    threadIdx = own().index;
    own().fibre.resume();
    FUSEGRAD_TRACE(trace::end_of_thread_turn();)
  }
  FUSEGRAD_TRACE(trace::end_of_warp_turn(this);)
  at_mask != 0 ? gather_at_mask() : open_barriers();
  if (ready == 0 && at_barrier != 0)
    fail("some threads of a warp wait at a barrier that the others never reach");
}

void wait_in(unsigned& state) {
  state |= 1U << own_lane;
  own().fibre.suspend();
}

void take_threads() {
  for (;;) {
    FUSEGRAD_TSAN(__tsan_acquire(&launched);)
    (*body)();
    FUSEGRAD_TSAN(__tsan_release(&finished);)
    own().fibre.suspend();
  }
}

void exchange(unsigned mask, std::uint64_t offer) {
  if ((mask >> own_lane & 1U) == 0) fail("a thread is not in its own mask");
  own().mask = mask;
  own().offered = offer;
  wait_in(own_warp->at_barrier);
}

void run_block(unsigned threads, const auto& warps) {
  for (unsigned thread = 0; thread < threads; ++thread)
    warps[thread / kWarpSize].ready |= 1U << thread % kWarpSize;
  for (;;) {
    while (std::ranges::any_of(warps, &Warp::ready)) {
      for (Warp& warp : warps | std::views::reverse) {
        if (warp.ready != 0) warp.take_turn();
        while (warp.ready != 0 && blockIdx.x % 2 == 0) warp.take_turn();
      }
    }
    unsigned waiting = 0;
    for (Warp& warp : warps) waiting += std::popcount(warp.ready = std::exchange(warp.at_block_barrier, 0));
    if (waiting == 0) return;
    if (waiting < threads) fail("some threads of a block wait at a barrier that the others never reach");
    FUSEGRAD_TSAN(++block_barrier.openings;)
  }
}

}  // namespace

void run_grid(unsigned blocks, kernels::BlockShape block, std::size_t shared_bytes,
              const std::function<void()>& thread) {
  static auto& all_warps = *new std::deque<Warp>;  // The warps' fibres never end.
  const unsigned threads = block.x * block.y * block.z;
  const unsigned warps = (threads - 1) / kWarpSize + 1;
  while (all_warps.size() < warps) all_warps.emplace_back();
  for (unsigned k = 0; k < threads; ++k)
    all_warps[k / kWarpSize].lanes[k % kWarpSize].index = {k % block.x, k / block.x % block.y,
                                                           k / block.x / block.y};

  auto* shared = reinterpret_cast<std::byte*>(fusegrad_shared_memory);
  FUSEGRAD_ASAN(ASAN_UNPOISON_MEMORY_REGION(shared, shared_bytes);)
  FUSEGRAD_ASAN(ASAN_POISON_MEMORY_REGION(shared + shared_bytes, kMostSharedBytes - shared_bytes);)
  body = &thread;
  gridDim.x = blocks;
  blockDim = {block.x, block.y, block.z};
  for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
    std::fill_n(shared, shared_bytes, std::byte{0xff});
    FUSEGRAD_TSAN(__tsan_release(&launched);)
    run_block(threads, std::ranges::subrange(all_warps.begin(), all_warps.begin() + warps));
    FUSEGRAD_TSAN(__tsan_acquire(&finished);)
    FUSEGRAD_TRACE(trace::end_of_block();)
  }
}

}  // namespace fusegrad::emulator

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): these are CUDA's names.
using namespace fusegrad::emulator;

void __trap() { fail("a kernel has trapped"); }

void __syncthreads() {
  FUSEGRAD_TSAN(char* barrier = block_barrier.now(); __tsan_release(barrier);)
  wait_in(own_warp->at_block_barrier);
  FUSEGRAD_TSAN(__tsan_acquire(barrier);)
}

void __syncwarp(unsigned mask) {
  FUSEGRAD_TSAN(char* barrier = own_warp->name_of(mask).now(); __tsan_release(barrier);)
  exchange(mask, 0);
  FUSEGRAD_TSAN(__tsan_acquire(barrier);)
}

unsigned __ballot_sync(unsigned mask, bool condition) {
  exchange(mask, condition ? 1 : 0);
  unsigned votes = 0;
  for_each_bit(mask, [&](int k) { votes |= own_warp->exchanged[k] << k; });
  return votes;
}

double emulated_shuffle(unsigned mask, double value, unsigned from, unsigned own_bits, unsigned width) {
  const unsigned source = own_lane / width * width + (from ^ (own_lane & own_bits)) % width;
  if ((mask >> source & 1U) == 0) fail("a shuffle reads a thread that is not in its mask");
  exchange(mask, std::bit_cast<std::uint64_t>(value));
  return std::bit_cast<double>(own_warp->exchanged[source]);
}

void __pipeline_memcpy_async(void* to, const void* from, std::size_t bytes) {
  FUSEGRAD_TRACE(trace::access(__builtin_return_address(0), from, bytes);)
  own().copies.at(own().copy_count++) = {to, from, bytes};
}

void __pipeline_wait_prior(unsigned /*batches*/) {
  for (const auto& [to, from, bytes] : own().copies | std::views::take(std::exchange(own().copy_count, 0)))
    std::memcpy(to, from, bytes);
}

unsigned __match_all_sync(unsigned mask, unsigned long value, int* same) {
  exchange(mask, value);
  *same = std::ranges::count(own_warp->exchanged, value) == kWarpSize ? 1 : 0;
  return *same != 0 ? mask : 0;
}

unsigned __activemask() {
  own().call_site = __builtin_return_address(0);
  wait_in(own_warp->at_mask);
  return own().mask;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
