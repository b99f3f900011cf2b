/// The host's scratch memory for a call. It is kept for the next call, which then neither allocates nor waits
/// for fresh pages.
#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <vector>

#include "engine/memory/gpu.hpp"

namespace fusegrad::engine {

/// For memory that has not been touched yet. Faulting in small pages takes longer than filling them, and a
/// scattered access to them misses the CPU's table of pages.
void ask_for_huge_pages(void* start, std::size_t bytes);

/// Aligned for the widest register.
Buffer allocate_on_host(std::size_t bytes);

/// A block of memory that is lent in the manner of a stack. What does not fit must come from the heap, and
/// the block then grows once the call is over. Only one thread at a time may use it.
class Arena {
 public:
  explicit Arena(std::size_t most_bytes = std::numeric_limits<std::size_t>::max())
      : most_bytes_(most_bytes) {}

  /// The one that a `Use` has chosen for this thread, or else the thread's own, which keeps up to 32 MiB.
  static Arena& current();

  /// Makes an arena this thread's current one.
  class Use {
   public:
    explicit Use(Arena& arena);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();

   private:
    Arena* outer_;
  };

  /// The right to take memory from the current arena, until another scope opens inside this one.
  class Loan {
   public:
    /// Null if the heap must serve.
    [[nodiscard]] void* take(std::size_t bytes) const { return arena_->take(bytes, depth_); }
    [[nodiscard]] bool holds(const void* memory) const { return arena_->holds(memory); }
    bool operator==(const Loan&) const = default;

   private:
    Arena* arena_ = &current();
    int depth_ = arena_->top_.depth;
  };

  class Scope;

  /// No scope may be open.
  void reserve(std::size_t bytes);

 private:
  struct Top {
    int depth = 0;
    std::size_t used = 0;
    std::size_t asked = 0;  ///< With what did not fit
  };

  void* take(std::size_t bytes, int depth);
  [[nodiscard]] bool holds(const void* memory) const;
  void go_back_to(const Top& top) noexcept;

  Buffer memory_{nullptr, nullptr};
  std::size_t size_ = 0;
  std::size_t most_bytes_;
  std::size_t most_asked_ = 0;
  Top top_;
};

/// All that is taken while it is the innermost scope comes back when it ends.
class Arena::Scope {
 public:
  Scope() { ++arena_.top_.depth; }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() { arena_.go_back_to(outer_); }

 private:
  Arena& arena_ = current();
  Top outer_ = arena_.top_;
};

/// For a container that ends before the scope in which it was made.
template <class T>
struct ScratchAllocator {
  using value_type = T;  // NOLINT(readability-identifier-naming)

  ScratchAllocator() = default;
  template <class Other>
  ScratchAllocator(const ScratchAllocator<Other>& other) : loan(other.loan) {}

  T* allocate(std::size_t count) {
    void* lent = loan.take(count * sizeof(T));
    return lent != nullptr ? static_cast<T*>(lent) : std::allocator<T>().allocate(count);
  }

  void deallocate(T* values, std::size_t count) {
    if (!loan.holds(values)) std::allocator<T>().deallocate(values, count);
  }

  bool operator==(const ScratchAllocator&) const = default;

  Arena::Loan loan;
};

template <class T>
using ScratchVector = std::vector<T, ScratchAllocator<T>>;

}  // namespace fusegrad::engine
