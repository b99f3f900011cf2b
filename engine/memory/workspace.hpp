#pragma once

#include <cstddef>
#include <forward_list>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/memory/arena.hpp"
#include "engine/memory/gpu.hpp"
#include "fusegrad/numbers.hpp"

namespace fusegrad::engine {

/// Some rows of an array: `count` from `first` on, or else those in `list`.
struct Part {
  Index first = 0;
  Index count = 0;
  const Index* list = nullptr;

  bool operator==(const Part&) const = default;
};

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

  /// A workspace whose host memory is from the current arena. It must end before the scope does.
  explicit Workspace(const Arena::Scope& /*scope*/, const Gpu* gpu = nullptr,
                     std::optional<void*> stream = {})
      : Workspace(gpu, stream) {
    loan_.emplace();
  }

  /// Null on the host.
  [[nodiscard]] Queue* queue() const { return queue_.get(); }
  [[nodiscard]] bool stages() const { return stages_; }

  /// Some rows of an array, which go to a GPU once however often they are asked for.
  const void* input(const void* values, std::size_t row_bytes, const Part& part) {
    return stages_ ? upload_once(values, row_bytes, part) : values;
  }

  /// What is written there is in `values` after `send_back` and `finish`.
  void* output(void* values, std::size_t row_bytes, const Part& part) {
    return stages_ ? download_later(values, row_bytes, part) : values;
  }

  // These give null for an empty array.

  template <class T>
  const T* input(std::span<const T> values) {
    return values.empty() ? nullptr
                          : static_cast<const T*>(input(values.data(), values.size_bytes(), {.count = 1}));
  }

  /// A copy of a few of the engine's own numbers.
  template <std::ranges::contiguous_range Range, class T = std::ranges::range_value_t<Range>>
  const T* constant(const Range& values) {
    T* copy = scratch<T>(values.size());
    write(copy, values.data(), values.size() * sizeof(T));
    return copy;
  }

  /// Like `constant`, for numbers that seldom change. It spares a GPU a launch from the second call on.
  template <std::ranges::contiguous_range Range, class T = std::ranges::range_value_t<Range>>
  const T* usual_constant(const Range& values) {
    if (!queue_ || values.empty()) return constant(values);
    return static_cast<const T*>(queue_->recall(values.data(), values.size() * sizeof(T)));
  }

  /// Uninitialised.
  template <class T>
  T* scratch(std::size_t count) {
    if (count == 0) return nullptr;
    void* lent = loan_ && !queue_ ? loan_->take(count * sizeof(T)) : nullptr;
    return static_cast<T*>(lent != nullptr ? lent : allocate(count * sizeof(T)));
  }

  /// For one launch alone, so the next may get the same.
  void* launch_scratch(std::size_t bytes) {
    if (bytes > launch_scratch_.size()) launch_scratch_ = {scratch<std::byte>(bytes), bytes};
    return launch_scratch_.data();
  }

  /// A copy in the host's memory.
  const char* keep(std::string text) { return held().texts.emplace_front(std::move(text)).c_str(); }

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

  /// What only a GPU, or a call that outgrows its arena, has a use for.
  struct Held {
    std::vector<Buffer> buffers;
    std::forward_list<std::string> texts;
    std::vector<Upload> uploads;
    std::vector<Download> downloads;
  };

  Held& held() { return held_ ? *held_ : held_.emplace(); }
  void* allocate(std::size_t bytes);
  const void* upload_once(const void* values, std::size_t row_bytes, const Part& part);
  void* download_later(void* values, std::size_t row_bytes, const Part& part);
  const void* upload(const void* values, std::size_t row_bytes, const Part& part);
  void write(void* to, const void* from, std::size_t bytes);
  [[nodiscard]] bool needs_staging(const void* values, const Part& part) const;

  const Gpu* gpu_;
  std::unique_ptr<Queue> queue_;
  bool stages_;
  std::optional<Arena::Loan> loan_;
  std::span<std::byte> launch_scratch_;
  std::optional<Held> held_;
};

}  // namespace fusegrad::engine
