#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/gpu.hpp"
#include "fusegrad/arrays.hpp"

namespace fusegrad::engine {

/// Some rows of an array: `count` from `first` on, or else those in `list`.
struct Part {
  Index first = 0;
  Index count = 0;
  const Index* list = nullptr;
};

/// Aligned for the widest register.
Buffer allocate_on_host(std::size_t bytes);

/// The arrays of one chunk of a call, where its back end can reach them. Those that are there already are
/// used in place, and then the chunk is the whole call. Host arrays for a GPU are staged through pinned
/// memory, unless they are pinned themselves.
class Workspace {
 public:
  /// Null means the host. With a stream, the caller's arrays are on the GPU.
  explicit Workspace(const Gpu* gpu = nullptr, std::optional<void*> stream = {})
      : gpu_(gpu),
        queue_(gpu != nullptr ? gpu->queue(stream) : nullptr),
        stages_(gpu != nullptr && !stream) {}

  /// Null on the host.
  [[nodiscard]] Queue* queue() const { return queue_.get(); }
  [[nodiscard]] bool stages() const { return stages_; }

  // Each gives null for an empty array.

  template <class T>
  const T* input(std::span<const T> values, std::size_t row_size, const Part& part) {
    if (values.empty()) return nullptr;
    return stages_ ? static_cast<const T*>(upload(values.data(), row_size * sizeof(T), part)) : values.data();
  }

  template <class T>
  const T* input(std::span<const T> values) {
    return input(values, values.size(), {.count = 1});
  }

  /// What is written there is in `values` after `send_back` and `finish`.
  template <class T>
  T* output(std::span<T> values, std::size_t row_size, const Part& part) {
    if (values.empty()) return nullptr;
    if (!stages_) return values.data();
    T* copy = scratch<T>(part.count * row_size);
    downloads_.push_back(
        {.to = values.data(), .from = copy, .row_bytes = row_size * sizeof(T), .part = part});
    return copy;
  }

  /// A copy of a few of the engine's own numbers.
  template <class T>
  const T* constant(const std::vector<T>& values) {
    T* copy = scratch<T>(values.size());
    write(copy, values.data(), values.size() * sizeof(T));
    return copy;
  }

  /// Uninitialised.
  template <class T>
  T* scratch(std::size_t count) {
    if (count == 0) return nullptr;
    const std::size_t bytes = count * sizeof(T);
    return static_cast<T*>(queue_ ? queue_->allocate(bytes)
                                  : buffers_.emplace_back(allocate_on_host(bytes)).get());
  }

  /// Queues the outputs' downloads, after the work so far.
  void send_back();

  /// Waits for them.
  void finish();

 private:
  struct Download {
    void* to;
    const void* from;
    std::size_t row_bytes;
    Part part;
    std::byte* staged = nullptr;
  };

  const void* upload(const void* values, std::size_t row_bytes, const Part& part);
  void write(void* to, const void* from, std::size_t bytes);
  [[nodiscard]] bool needs_staging(const void* values, const Part& part) const;

  const Gpu* gpu_;
  std::unique_ptr<Queue> queue_;
  bool stages_;
  std::vector<Buffer> buffers_;
  std::vector<Download> downloads_;
};

}  // namespace fusegrad::engine
