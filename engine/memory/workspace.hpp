#pragma once

#include <cstddef>
#include <forward_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/memory/gpu.hpp"
#include "fusegrad/arrays.hpp"

namespace fusegrad::engine {

/// Some rows of an array: `count` from `first` on, or else those in `list`.
struct Part {
  Index first = 0;
  Index count = 0;
  const Index* list = nullptr;

  bool operator==(const Part&) const = default;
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

  /// Some rows of an array, which go to a GPU once however often they are asked for.
  const void* input(const void* values, std::size_t row_bytes, const Part& part);

  /// What is written there is in `values` after `send_back` and `finish`.
  void* output(void* values, std::size_t row_bytes, const Part& part);

  // These give null for an empty array.

  template <class T>
  const T* input(std::span<const T> values) {
    return values.empty() ? nullptr
                          : static_cast<const T*>(input(values.data(), values.size_bytes(), {.count = 1}));
  }

  /// A copy of a few of the engine's own numbers.
  template <class T>
  const T* constant(const std::vector<T>& values) {
    T* copy = scratch<T>(values.size());
    write(copy, values.data(), values.size() * sizeof(T));
    return copy;
  }

  /// The same for numbers that seldom change. They spare a GPU a launch from the second call on.
  template <class T>
  const T* usual_constant(const std::vector<T>& values) {
    if (!queue_ || values.empty()) return constant(values);
    return static_cast<const T*>(queue_->recall(values.data(), values.size() * sizeof(T)));
  }

  /// Uninitialised.
  template <class T>
  T* scratch(std::size_t count) {
    if (count == 0) return nullptr;
    const std::size_t bytes = count * sizeof(T);
    return static_cast<T*>(queue_ ? queue_->allocate(bytes)
                                  : buffers_.emplace_back(allocate_on_host(bytes)).get());
  }

  /// For one launch alone, so the next may get the same.
  void* launch_scratch(std::size_t bytes) {
    if (bytes > launch_scratch_.size()) launch_scratch_ = {scratch<std::byte>(bytes), bytes};
    return launch_scratch_.data();
  }

  /// A copy in the host's memory.
  const char* keep(std::string text) { return texts_.emplace_front(std::move(text)).c_str(); }

  /// Queues the outputs' downloads, after the work so far.
  void send_back();

  /// Waits for them.
  void finish();

 private:
  struct Upload {
    const void* from;
    std::size_t row_bytes;
    Part part;
    const void* copy;
  };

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
  std::span<std::byte> launch_scratch_;
  std::forward_list<std::string> texts_;
  std::vector<Upload> uploads_;
  std::vector<Download> downloads_;
};

}  // namespace fusegrad::engine
