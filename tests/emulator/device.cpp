#include "device.cuh"

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <span>
#include <stdexcept>
#include <utility>

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/emulator/controls.hpp"
#include "tests/emulator/sanitizers.hpp"
#include "tests/emulator/trace.hpp"
#include "tests/emulator/warps.hpp"

namespace fusegrad::engine {
namespace {

constexpr int kGpus = 2;
constexpr unsigned kMostThreadsAlongZ = 64;
constexpr unsigned kMostBlocks = (1U << 31) - 1;
constexpr std::size_t kAlignment = 8;

struct Stream {
  std::deque<std::function<void()>> waiting;
  std::size_t done = 0;

  [[nodiscard]] std::size_t end() const { return done + waiting.size(); }

  void run_until(std::size_t position) {
    while (done < position) {
      const auto work = std::move(waiting.front());
      waiting.pop_front();
      ++done;
      work();
    }
  }
};

struct Event {
  Stream* stream = nullptr;
  std::size_t position = 0;
};

struct Allocation {
  std::size_t bytes;
  std::span<std::byte> pages{};  ///< The device memory's pages. One more page follows them, as a guard.
};

using Allocations = std::map<const std::byte*, Allocation>;

/// Never destroyed, since a default context may still hold memory at exit.
struct Machine {
  std::mutex mutex;
  emulator::Controls controls;
  std::map<const void*, Stream> streams;
  Allocations device;
  Allocations pinned;

  void protect_all(int protection) const {
    for (const auto& [start, allocation] : device)
      mprotect(allocation.pages.data(), allocation.pages.size(), protection);
  }

  /// Runs one stream's work, or with null everyone's.
  void synchronise(const Stream* only) {
    ++controls.synchronisations;
    const auto is_due = [only](const auto& entry) {
      return !entry.second.waiting.empty() && (only == nullptr || only == &entry.second);
    };
    if (std::ranges::none_of(streams, is_due)) return;
    protect_all(PROT_READ | PROT_WRITE);
    for (auto& entry : streams) {
      if (is_due(entry)) entry.second.run_until(entry.second.end());
    }
    protect_all(PROT_NONE);
  }

  void count_allocation(std::size_t device_bytes) {
    if (++controls.allocations == controls.failing_allocation ||
        device_bytes + controls.bytes_in_use > controls.capacity) {
      throw OutOfMemory("the emulated GPU is out of memory");
    }
    controls.bytes_in_use += device_bytes;
  }
};

Machine& machine() {
  static auto* const kMachine = new Machine;
  return *kMachine;
}

std::size_t page_size() { return sysconf(_SC_PAGESIZE); }

std::size_t round_up(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

bool holds(const Allocations& allocations, const void* memory, std::size_t bytes) {
  const auto* start = static_cast<const std::byte*>(memory);
  const auto next = allocations.upper_bound(start);
  return next != allocations.begin() &&
         start + bytes <= std::prev(next)->first + std::prev(next)->second.bytes;
}

void count_copy(std::size_t emulator::Controls::* counter, const void* on_device, const void* on_host,
                std::size_t bytes) {
  const std::scoped_lock lock(machine().mutex);
  if (!holds(machine().device, on_device, bytes) || holds(machine().device, on_host, 1)) {
    throw std::logic_error("a copy must be between the host and one device allocation");
  }
  machine().controls.*counter += bytes;
}

void refuse_in_a_capture(const std::string& action) {
  if (machine().controls.capturing)
    throw std::logic_error("a stream that is being captured may not " + action);
}

void release(void* memory) {
  const std::scoped_lock lock(machine().mutex);
  machine().synchronise(nullptr);
  const auto [bytes, pages] = machine().device.extract(static_cast<std::byte*>(memory)).mapped();
  machine().controls.bytes_in_use -= bytes;
  FUSEGRAD_ASAN(ASAN_UNPOISON_MEMORY_REGION(pages.data(), pages.size());)
  munmap(pages.data(), pages.size() + page_size());
}

void release_pinned(void* memory) {
  const std::scoped_lock lock(machine().mutex);
  machine().synchronise(nullptr);
  machine().pinned.erase(static_cast<std::byte*>(memory));
  delete[] static_cast<std::byte*>(memory);
}

}  // namespace

// NOLINTBEGIN(readability-convert-member-functions-to-static): they are members in the real one.

Device::Device(int index) {
  if (index >= kGpus)
    throw std::runtime_error("there is no GPU " + std::to_string(index) + "; the last is 1");
}

Buffer Device::allocate(std::size_t bytes) const {
  refuse_in_a_capture("allocate");
  return allocate_in_graph(nullptr, bytes);
}

/// Freeing the buffer waits for the stream, so what a graph would replay is run once.
Buffer Device::allocate_in_graph(void* /*stream*/, std::size_t bytes) const {
  const std::scoped_lock lock(machine().mutex);
  machine().count_allocation(bytes);
  const std::size_t size = round_up(bytes, page_size());
  void* mapping = mmap(nullptr, size + page_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw OutOfMemory("the emulator's host is out of memory");
  const std::span pages(static_cast<std::byte*>(mapping), size);
  mprotect(mapping, size, PROT_WRITE);
  std::ranges::fill(pages, std::byte{0xff});
  mprotect(mapping, size, PROT_NONE);
  std::byte* start = pages.last(round_up(bytes, kAlignment)).data();
  machine().device.emplace(start, Allocation{.bytes = bytes, .pages = pages});
  return {start, release};
}

Buffer Device::allocate_pinned(std::size_t bytes) const {
  const std::scoped_lock lock(machine().mutex);
  machine().count_allocation(0);
  auto* start = new std::byte[bytes];
  std::fill_n(start, bytes, std::byte{0xff});
  machine().pinned.emplace(start, Allocation{.bytes = bytes});
  return {start, release_pinned};
}

void Device::reuse(void* stream, void* block, std::size_t bytes) const {
  enqueue(stream, [start = static_cast<std::byte*>(block), bytes] {
    const std::size_t whole = machine().device.at(start).bytes;
    FUSEGRAD_ASAN(ASAN_UNPOISON_MEMORY_REGION(start, whole);)
    std::fill_n(start, whole, std::byte{0xff});
    FUSEGRAD_ASAN(ASAN_POISON_MEMORY_REGION(start + bytes, whole - bytes);)
  });
}

bool Device::is_pinned(const void* memory) const {
  const std::scoped_lock lock(machine().mutex);
  if (holds(machine().device, memory, 1)) {
    throw std::invalid_argument("an array is in device memory; pass such arrays to Runtime::on(stream)");
  }
  return holds(machine().pinned, memory, 1);
}

Buffer Device::make_stream() const {
  return {new char, [](void* handle) { delete static_cast<char*>(handle); }};
}

bool Device::is_capturing(void* /*stream*/) const { return machine().controls.capturing; }

Buffer Device::make_event() const {
  return {new Event, [](void* handle) { delete static_cast<Event*>(handle); }};
}

void Device::record(void* stream, void* event) const {
  refuse_in_a_capture("record an event for use outside it");
  const std::scoped_lock lock(machine().mutex);
  Stream& own = machine().streams[stream];
  *static_cast<Event*>(event) = {.stream = &own, .position = own.end()};
}

void Device::wait_for(void* stream, void* event) const {
  if (has_happened(event)) return;
  enqueue(stream, [awaited = *static_cast<Event*>(event)] { awaited.stream->run_until(awaited.position); });
}

bool Device::has_happened(void* event) const {
  const std::scoped_lock lock(machine().mutex);
  const auto [stream, position] = *static_cast<Event*>(event);
  return stream == nullptr || stream->done >= position;
}

void Device::synchronise(void* stream) const {
  refuse_in_a_capture("be waited for");
  const std::scoped_lock lock(machine().mutex);
  machine().synchronise(&machine().streams[stream]);
}

void Device::upload(void* stream, void* to, const void* from, std::size_t bytes) const {
  count_copy(&emulator::Controls::bytes_uploaded, to, from, bytes);
  enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

void Device::download(void* stream, void* to, const void* from, std::size_t bytes) const {
  count_copy(&emulator::Controls::bytes_downloaded, from, to, bytes);
  enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

void Device::copy(void* stream, void* to, const void* from, std::size_t bytes) const {
  enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

void* Device::blas_library() {
  void* library = dlopen(FUSEGRAD_BLAS_STAND_IN, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::logic_error(dlerror());
  return library;
}

void Device::call_library(void* stream, std::function<void()> work) const {
  enqueue(stream, std::move(work));
  const std::scoped_lock lock(machine().mutex);
  ++machine().controls.library_calls;
}

// NOLINTEND(readability-convert-member-functions-to-static)

void Device::enqueue(void* stream, std::function<void()> work) {
  const std::scoped_lock lock(machine().mutex);
  machine().streams[stream].waiting.push_back(std::move(work));
  const std::size_t busy = std::ranges::count_if(
      machine().streams, [](const auto& entry) { return !entry.second.waiting.empty(); });
  machine().controls.most_busy_streams = std::max(machine().controls.most_busy_streams, busy);
}

void Device::count_launch() {
  const std::scoped_lock lock(machine().mutex);
  ++machine().controls.launches;
}

void Device::enqueue_grid(void* stream, [[maybe_unused]] const void* function, unsigned blocks,
                          kernels::BlockShape block, std::size_t shared_bytes,
                          [[maybe_unused]] const void* workspace, std::function<void()> thread) {
  const unsigned threads = block.x * block.y * block.z;
  if (blocks == 0 || blocks > kMostBlocks || threads == 0 || threads > emulator::kMostThreadsPerBlock ||
      block.z > kMostThreadsAlongZ || shared_bytes > emulator::kMostSharedBytes) {
    throw std::logic_error("no GPU takes a launch of this shape");
  }
  count_launch();
  enqueue(stream, [=, thread = std::move(thread)] {
    FUSEGRAD_TRACE(const emulator::trace::Watch watch(
                       {function, threads, shared_bytes, [&](const void* address) {
                          const Allocations& all = machine().device;
                          return holds(all, address, 1) &&
                                 std::prev(all.upper_bound(static_cast<const std::byte*>(address)))->first !=
                                     workspace;
                        }});)
    emulator::run_grid(blocks, block, shared_bytes, thread);
  });
}

}  // namespace fusegrad::engine

fusegrad::emulator::Controls* fusegrad_emulator_controls() { return &fusegrad::engine::machine().controls; }
