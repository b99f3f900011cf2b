/// The traced kernels are compiled for the thread sanitizer, and call this file in its place.
#include "tests/emulator/trace.hpp"

#include <bit>
#include <cstdint>
#include <cstdio>
#include <map>
#include <memory>
#include <set>
#include <tuple>
#include <unordered_map>
#include <utility>

#include <dlfcn.h>

namespace fusegrad::emulator::trace {
namespace {

using Sector = std::uintptr_t;
constexpr std::size_t kSectorBytes = 32;

struct Counts {
  Launch launch;
  std::unordered_map<const void*, int> runs{};  // How often this thread has run each instruction in its turn
  std::set<std::tuple<const void*, int, Sector>> requests{};  // The threads of a warp make each run together.
  std::map<const void*, std::set<Sector>> of_warp{};
  std::unordered_map<Sector, std::uint32_t> used_bytes{};
  std::size_t requested = 0;
  std::size_t touched = 0;
};

// Null also while counting, since the library's templates may be the kernels' own, and traced.
thread_local Counts* counts = nullptr;

template <class Action>
void count(const Action& action) {
  Counts* now = counts;
  if (now == nullptr) return;
  counts = nullptr;
  action(*now);
  counts = now;
}

}  // namespace

Watch::Watch(Launch launch) { counts = new Counts{std::move(launch)}; }

Watch::~Watch() {
  const std::unique_ptr<Counts> owned(std::exchange(counts, nullptr));
  const Counts& now = *owned;
  const Launch& launch = now.launch;
  std::size_t bytes = 0;
  for (const auto& [sector, used] : now.used_bytes) bytes += std::popcount(used);
  Dl_info plugin{};
  dladdr(launch.function, &plugin);
  std::printf("launch\t%zu\t%u\t%zu\t%zu\t%zu\t%zu\n",
              static_cast<const char*>(launch.function) - static_cast<const char*>(plugin.dli_fbase),
              launch.threads, launch.shared_bytes, (bytes + kSectorBytes - 1) / kSectorBytes, now.touched,
              now.requested);
}

void access(const void* instruction, const void* address, std::size_t bytes) {
  count([&](Counts& now) {
    if (!now.launch.is_data(address)) return;
    const int run = now.runs[instruction]++;
    const auto first = reinterpret_cast<std::uintptr_t>(address);
    for (auto byte = first; byte < first + bytes; ++byte) {
      now.used_bytes[byte / kSectorBytes] |= 1U << byte % kSectorBytes;
      if (byte == first || byte % kSectorBytes == 0)
        now.requests.emplace(instruction, run, byte / kSectorBytes);
    }
  });
}

void end_of_thread_turn() {
  count([](Counts& now) {
    if (!now.runs.empty()) now.runs.clear();
  });
}

void end_of_warp_turn(const void* warp) {
  count([&](Counts& now) {
    now.requested += now.requests.size();
    for (const auto& [instruction, run, sector] : now.requests) now.of_warp[warp].insert(sector);
    now.requests.clear();
  });
}

void end_of_block() {
  count([](Counts& now) {
    for (const auto& [warp, sectors] : now.of_warp) now.touched += sectors.size();
    now.of_warp.clear();
  });
}

}  // namespace fusegrad::emulator::trace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, readability-non-const-parameter):
// these are the compiler's names.
#define FUSEGRAD_HOOKS(suffix, bytes, ...)                                          \
  extern "C" void __tsan_read##suffix(void* address __VA_ARGS__) {                  \
    fusegrad::emulator::trace::access(__builtin_return_address(0), address, bytes); \
  }                                                                                 \
  extern "C" void __tsan_write##suffix(void* address __VA_ARGS__)                   \
      __attribute__((alias("__tsan_read" #suffix)));

FUSEGRAD_HOOKS(1, 1)
FUSEGRAD_HOOKS(2, 2)
FUSEGRAD_HOOKS(4, 4)
FUSEGRAD_HOOKS(8, 8)
FUSEGRAD_HOOKS(16, 16)
FUSEGRAD_HOOKS(_range, size, , std::size_t size)
extern "C" void __tsan_init() {}
extern "C" int __tsan_atomic32_fetch_or(int* to, int bits, int /*order*/) {
  return __atomic_fetch_or(to, bits, __ATOMIC_RELAXED);
}
extern "C" int __tsan_atomic32_fetch_add(int* to, int more, int /*order*/) {
  return __atomic_fetch_add(to, more, __ATOMIC_ACQ_REL);
}
extern "C" void __tsan_vptr_update(void* /*object*/, void* /*table*/) {}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, readability-non-const-parameter)
