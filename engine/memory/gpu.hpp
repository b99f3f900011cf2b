/// What the pipeline needs of a GPU: memory, copies, and an order among them.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>

namespace fusegrad::engine {

/// The card or its driver has failed, so the CPU could still do the work.
struct GpuFailure : std::runtime_error {
  using runtime_error::runtime_error;
};

/// The one failure that a smaller chunk may cure.
struct OutOfMemory : GpuFailure {
  using GpuFailure::GpuFailure;
};

/// A block of memory, and how to free it.
using Buffer = std::unique_ptr<void, std::function<void(void*)>>;

/// A stream with memory of its own, on loan from a pool. Work runs in the order in which it is queued.
class Queue {
 public:
  virtual ~Queue() = default;

  [[nodiscard]] virtual void* stream() const = 0;

  // Both are for the work that is queued here, and go back to the pool with the queue.
  [[nodiscard]] virtual void* allocate(std::size_t bytes) = 0;
  [[nodiscard]] virtual void* allocate_pinned(std::size_t bytes) = 0;

  // The host's side must be left alone until `wait`.
  virtual void upload(void* to, const void* from, std::size_t bytes) = 0;
  virtual void download(void* to, const void* from, std::size_t bytes) = 0;

  /// Within the GPU.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;

  /// An upload of a few kilobytes, after which `from` is free at once.
  virtual void write(void* to, const void* from, std::size_t bytes) = 0;

  /// Returns a copy of a few bytes that many calls share, such as a default. The next call may find it there.
  [[nodiscard]] virtual const void* recall(const void* from, std::size_t bytes) {
    void* copy = allocate(bytes);
    write(copy, from, bytes);
    return copy;
  }

  virtual void wait() = 0;
};

class Gpu {
 public:
  virtual ~Gpu() = default;

  /// On a caller's stream, nothing ever waits, and the stream may be under capture into a graph. Otherwise
  /// the queue has a stream of its own, and finishes its work before it goes.
  [[nodiscard]] virtual std::unique_ptr<Queue> queue(std::optional<void*> stream = {}) const = 0;

  /// Outside the pool. Freeing it waits for the GPU.
  [[nodiscard]] virtual Buffer allocate(std::size_t bytes) const = 0;

  /// Whether the GPU can copy to and from this host memory by itself.
  [[nodiscard]] virtual bool is_pinned(const void* memory) const = 0;

  /// Frees what the pool holds and has not lent.
  virtual void trim() const = 0;
};

}  // namespace fusegrad::engine
