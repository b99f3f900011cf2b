/// A warp's threads are fibres, each of which runs alone until it waits or ends. That is one of the orders
/// that a GPU may take, and the one most likely to show a missing barrier.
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
#include <ranges>
#include <utility>

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

#include "tests/emulator/sanitizers.hpp"

EmulatedIndex gridDim;
EmulatedIndex blockIdx;
EmulatedIndex blockDim;
alignas(64) double fusegrad_shared_memory[fusegrad::emulator::kMostSharedBytes / sizeof(double)];

namespace fusegrad::emulator {
namespace {

namespace context = boost::context;

constexpr unsigned kWarpSize = 32;
constexpr std::size_t kStackBytes = std::size_t{1} << 20;

enum class State : std::uint8_t { ready, at_barrier, at_mask, ended };

struct Copy {
  void* to;
  const void* from;
  std::size_t bytes;
};

/// Its fibre lives for ever, and takes one thread after another.
struct Lane {
  State state = State::ended;
  unsigned thread = 0;
  const void* call_site = nullptr;
  unsigned mask = 0;
  std::uint64_t offered = 0;
  std::array<Copy, 64> copies{};
  std::size_t copy_count = 0;
  context::stack_context stack = context::protected_fixedsize_stack(kStackBytes).allocate();
  context::fiber own;
  context::fiber scheduler;
  void* tsan_fibre = nullptr;
};

// The emulator runs one launch at a time.
const std::function<void()>* body = nullptr;
Lane* current = nullptr;
std::array<std::uint64_t, kWarpSize> exchanged;  // What each thread offered at its last barrier
FUSEGRAD_ASAN(const void* scheduler_stack = nullptr; std::size_t scheduler_stack_bytes = 0;)
FUSEGRAD_TSAN(void* scheduler_fibre = nullptr; char launched; char finished; std::array<char, 2> barriers;
              unsigned barrier_count = 0;)

void resume(Lane& lane) {
  current = &lane;
  FUSEGRAD_ASAN(void* saved = nullptr; __sanitizer_start_switch_fiber(
                    &saved, static_cast<char*>(lane.stack.sp) - lane.stack.size, lane.stack.size);)
  FUSEGRAD_TSAN(scheduler_fibre = __tsan_get_current_fiber();
                __tsan_switch_to_fiber(lane.tsan_fibre, __tsan_switch_to_fiber_no_sync);)
  lane.own = std::move(lane.own).resume();
  FUSEGRAD_ASAN(__sanitizer_finish_switch_fiber(saved, nullptr, nullptr);)
}

void suspend(State state) {
  Lane& lane = *current;
  lane.state = state;
  FUSEGRAD_ASAN(void* saved = nullptr;
                __sanitizer_start_switch_fiber(&saved, scheduler_stack, scheduler_stack_bytes);)
  FUSEGRAD_TSAN(__tsan_switch_to_fiber(scheduler_fibre, __tsan_switch_to_fiber_no_sync);)
  lane.scheduler = std::move(lane.scheduler).resume();
  FUSEGRAD_ASAN(__sanitizer_finish_switch_fiber(saved, &scheduler_stack, &scheduler_stack_bytes);)
}

context::fiber take_threads(context::fiber&& scheduler) {
  FUSEGRAD_ASAN(__sanitizer_finish_switch_fiber(nullptr, &scheduler_stack, &scheduler_stack_bytes);)
  current->scheduler = std::move(scheduler);
  for (;;) {
    FUSEGRAD_TSAN(__tsan_acquire(&launched);)
    (*body)();
    FUSEGRAD_TSAN(__tsan_release(&finished);)
    suspend(State::ended);
  }
}

std::array<Lane, kWarpSize>& lanes() {
  static auto* const kAll = [] {
    auto* all = new std::array<Lane, kWarpSize>;
    for (Lane& lane : *all) {
      lane.own = context::fiber(std::allocator_arg,
                                context::preallocated(lane.stack.sp, lane.stack.size, lane.stack),
                                context::protected_fixedsize_stack(kStackBytes), take_threads);
      FUSEGRAD_TSAN(lane.tsan_fibre = __tsan_create_fiber(0);)
    }
    return all;
  }();
  return *kAll;
}

[[noreturn]] void fail(const char* cause) {
  std::fprintf(stderr, "emulator: %s\n", cause);
  std::abort();
}

/// Opens each barrier that all its threads have reached. Returns whether there was one.
bool release_barriers() {
  auto& all = lanes();
  unsigned released = 0;
  for (unsigned first = 0; first < kWarpSize; ++first) {
    const unsigned mask = all[first].mask;
    if (all[first].state != State::at_barrier || std::cmp_not_equal(std::countr_zero(mask), first)) continue;
    unsigned present = 0;
    for (unsigned k = first; k < std::bit_width(mask); ++k)
      present |= all[k].state == State::at_barrier && all[k].mask == mask ? 1U << k : 0;
    released |= present == mask ? mask : 0;
  }
  for (unsigned rest = released; rest != 0; rest &= rest - 1) {
    const int k = std::countr_zero(rest);
    exchanged[k] = all[k].offered;
    all[k].state = State::ready;
  }
  FUSEGRAD_TSAN(++barrier_count;)
  return released != 0;
}

void exchange(unsigned mask, std::uint64_t offer) {
  if ((mask >> current->thread % kWarpSize & 1U) == 0) fail("a thread is not in its own mask");
  current->mask = mask;
  current->offered = offer;
  suspend(State::at_barrier);
}

/// Lets waiting threads go on. Returns whether there were any.
bool release_waiting() {
  auto& all = lanes();
  if (const auto* first = std::ranges::find(all, State::at_mask, &Lane::state); first != all.end()) {
    unsigned mask = 0;
    for (unsigned k = 0; k < kWarpSize; ++k)
      mask |= all[k].state == State::at_mask && all[k].call_site == first->call_site ? 1U << k : 0;
    for (unsigned k = 0; k < kWarpSize; ++k) {
      if ((mask >> k & 1U) == 0) continue;
      all[k].mask = mask;
      all[k].state = State::ready;
    }
    return true;
  }
  if (release_barriers()) return true;
  if (std::ranges::count(all, State::at_barrier, &Lane::state) > 0)
    fail("some threads of a warp wait at a barrier that the others never reach");
  return false;
}

void run_warp(unsigned first_thread) {
  for (unsigned thread = first_thread; Lane & lane : lanes()) {
    lane.state = thread < blockDim.x ? State::ready : State::ended;
    lane.thread = thread++;
  }
  do {
    for (Lane& lane : lanes() | std::views::reverse) {
      if (lane.state == State::ready) resume(lane);
    }
  } while (release_waiting());
}

}  // namespace

void run_grid(unsigned blocks, unsigned threads, std::size_t shared_bytes,
              const std::function<void()>& thread) {
  auto* shared = reinterpret_cast<std::byte*>(fusegrad_shared_memory);
  FUSEGRAD_ASAN(ASAN_UNPOISON_MEMORY_REGION(shared, shared_bytes);)
  FUSEGRAD_ASAN(ASAN_POISON_MEMORY_REGION(shared + shared_bytes, kMostSharedBytes - shared_bytes);)
  body = &thread;
  gridDim.x = blocks;
  blockDim.x = threads;
  for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
    std::fill_n(shared, shared_bytes, std::byte{0xff});
    FUSEGRAD_TSAN(__tsan_release(&launched);)
    for (unsigned warp = (threads - 1) / kWarpSize + 1; warp-- > 0;) run_warp(warp * kWarpSize);
    FUSEGRAD_TSAN(__tsan_acquire(&finished);)
  }
}

}  // namespace fusegrad::emulator

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): these are CUDA's names.
EmulatedIndex emulated_thread_index() { return {fusegrad::emulator::current->thread}; }

void __syncwarp(unsigned mask) {
  using namespace fusegrad::emulator;
  // Barriers take turns with two addresses, so that a quick thread's next one does not count for a slow one's
  // last.
  FUSEGRAD_TSAN(char* barrier = &barriers[barrier_count % 2]; __tsan_release(barrier);)
  exchange(mask, 0);
  FUSEGRAD_TSAN(__tsan_acquire(barrier);)
}

unsigned __ballot_sync(unsigned mask, bool condition) {
  using namespace fusegrad::emulator;
  exchange(mask, condition ? 1 : 0);
  unsigned votes = 0;
  for (unsigned k = 0; k < kWarpSize; ++k) votes |= (exchanged[k] & 1U) << k;
  return votes & mask;
}

double emulated_shuffle(unsigned mask, double value, unsigned from) {
  using namespace fusegrad::emulator;
  if ((mask >> from & 1U) == 0) fail("a shuffle reads a thread that is not in its mask");
  exchange(mask, std::bit_cast<std::uint64_t>(value));
  return std::bit_cast<double>(exchanged[from]);
}

void __pipeline_memcpy_async(void* to, const void* from, std::size_t bytes) {
  using fusegrad::emulator::current;
  current->copies.at(current->copy_count++) = {to, from, bytes};
}

void __pipeline_wait_prior(unsigned /*batches*/) {
  using fusegrad::emulator::current;
  for (const auto& [to, from, bytes] :
       current->copies | std::views::take(std::exchange(current->copy_count, 0)))
    std::memcpy(to, from, bytes);
}

unsigned __match_all_sync(unsigned mask, unsigned long value, int* same) {
  using namespace fusegrad::emulator;
  exchange(mask, value);
  *same = std::ranges::count(exchanged, value) == kWarpSize ? 1 : 0;
  return *same != 0 ? mask : 0;
}

unsigned __activemask() {
  using namespace fusegrad::emulator;
  current->call_site = __builtin_return_address(0);
  suspend(State::at_mask);
  return current->mask;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
