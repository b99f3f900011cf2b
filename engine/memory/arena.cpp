#include "engine/memory/arena.hpp"

#include <algorithm>
#include <functional>
#include <new>
#include <utility>

#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace fusegrad::engine {
namespace {

constexpr std::size_t kWidestRegister = 64;
constexpr std::size_t kHugePage = std::size_t{2} << 20;
constexpr std::size_t kKeptByAThread = std::size_t{32} << 20;

thread_local Arena* chosen_arena = nullptr;

/// Tells the address sanitizer which bytes are lent.
void mark([[maybe_unused]] void* memory, [[maybe_unused]] std::size_t bytes, [[maybe_unused]] bool is_lent) {
#ifdef __SANITIZE_ADDRESS__
  is_lent ? __asan_unpoison_memory_region(memory, bytes) : __asan_poison_memory_region(memory, bytes);
#endif
}

}  // namespace

void ask_for_huge_pages(void* start, std::size_t bytes) {
  if (bytes >= 2 * kHugePage && std::align(kHugePage, kHugePage, start, bytes) != nullptr)
    ::madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

Buffer allocate_on_host(std::size_t bytes) {
  Buffer buffer(::operator new(bytes, std::align_val_t{kWidestRegister}),
                [](void* memory) { ::operator delete(memory, std::align_val_t{kWidestRegister}); });
  ask_for_huge_pages(buffer.get(), bytes);
  return buffer;
}

Arena& Arena::current() {
  if (chosen_arena != nullptr) return *chosen_arena;
  thread_local Arena own(kKeptByAThread);
  return own;
}

Arena::Use::Use(Arena& arena) : outer_(std::exchange(chosen_arena, &arena)) {}

Arena::Use::~Use() { chosen_arena = outer_; }

void Arena::reserve(std::size_t bytes) {
  bytes = std::min(bytes, most_bytes_);
  if (bytes <= size_) return;
  memory_ = allocate_on_host(bytes);
  size_ = bytes;
  mark(memory_.get(), size_, false);
}

void* Arena::take(std::size_t bytes, int depth) {
  if (depth == 0 || depth != top_.depth) return nullptr;
  const std::size_t padded = (bytes / kWidestRegister + 1) * kWidestRegister;
  if (padded <= most_bytes_) top_.asked += padded;
  most_asked_ = std::max(most_asked_, top_.asked);
  if (padded > size_ - top_.used) return nullptr;
  void* start = static_cast<std::byte*>(memory_.get()) + std::exchange(top_.used, top_.used + padded);
  mark(start, bytes, true);
  return start;
}

bool Arena::holds(const void* memory) const {
  const auto* start = static_cast<const std::byte*>(memory_.get());
  return !std::less<>()(memory, start) && std::less<>()(memory, start + size_);
}

void Arena::go_back_to(const Top& top) noexcept {
  mark(static_cast<std::byte*>(memory_.get()) + top.used, top_.used - top.used, false);
  top_ = top;
  if (top.depth > 0 || most_asked_ <= size_) return;
  try {
    reserve(std::max(most_asked_, 2 * size_));
  } catch (const std::bad_alloc&) {
    most_asked_ = 0;  // The heap goes on serving.
  }
}

}  // namespace fusegrad::engine
