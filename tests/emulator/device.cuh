#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "engine/memory/gpu.hpp"
#include "kernels/cuda/table.hpp"

namespace fusegrad::engine {

// NOLINTBEGIN(readability-convert-member-functions-to-static): they are members in the real one.

/// Stands in for the real `Device`, so that the CUDA sources run on the CPU, and is as unforgiving as a
/// CPU can be:
///
/// - A stream's work runs only when the host, or a stream that the host waits for, waits for it.
/// - Device memory is unreadable outside that work, starts each of its lives full of NaN, and ends just
///   before a page that is never readable. Under ASan, so is the part of a pooled block that was not asked
///   for.
/// - A launch must be of a shape that a GPU takes, and its threads run in an unlikely order (warps.cpp).
///
/// The emulator cannot see races between blocks or streams, or a GPU's own rounding.
class Device {
 public:
  explicit Device(int index);

  [[nodiscard]] std::string describe() const { return "an emulator on the CPU, for tests"; }
  [[nodiscard]] std::size_t threads_at_once() const { return 512; }  // So few that crews have to go round.

  [[nodiscard]] Buffer allocate(std::size_t bytes) const;
  [[nodiscard]] Buffer allocate_in_graph(void* stream, std::size_t bytes) const;
  [[nodiscard]] Buffer allocate_pinned(std::size_t bytes) const;
  void reuse(void* stream, void* block, std::size_t bytes) const;
  [[nodiscard]] bool is_pinned(const void* memory) const;

  [[nodiscard]] Buffer make_stream() const;
  [[nodiscard]] Buffer make_event() const;
  [[nodiscard]] bool is_capturing(void* stream) const;
  void record(void* stream, void* event) const;
  void wait_for(void* stream, void* event) const;
  [[nodiscard]] bool has_happened(void* event) const;
  void synchronise(void* stream) const;

  void upload(void* stream, void* to, const void* from, std::size_t bytes) const;
  void download(void* stream, void* to, const void* from, std::size_t bytes) const;
  void copy(void* stream, void* to, const void* from, std::size_t bytes) const;

  template <class... Arguments>
  void launch(void* stream, void (*kernel)(Arguments...), unsigned blocks, kernels::BlockShape block,
              std::size_t shared_bytes, Arguments... arguments) const {
    static_assert((sizeof(Arguments) + ...) <= 4096, "a kernel's arguments are too large");
    enqueue_grid(stream, reinterpret_cast<void*>(kernel), blocks, block, shared_bytes,
                 workspace_of(arguments...), [=] { kernel(arguments...); });
  }

  template <class Algorithm>
  void with_thrust(Queue& queue, const Algorithm& algorithm) const;

  /// cublas_stand_in.cpp.
  static void* blas_library();

  template <class Library>
  [[nodiscard]] Buffer start_library(void* file) const {
    return {new Library(file), [](void* library) { delete static_cast<Library*>(library); }};
  }

  /// The stand-in works at once, so the call itself waits its turn.
  void call_library(void* stream, std::function<void()> work) const;

  struct Compiled {
    Buffer module{nullptr, nullptr};
    void* function = nullptr;
  };

  [[nodiscard]] Compiled compile(const std::string& name) const;

  void launch_compiled(void* stream, void* function, const kernels::Grid& grid,
                       const kernels::GridArguments& arguments) const {
    launch(stream, reinterpret_cast<decltype(grid.function)>(function), grid.blocks, grid.block,
           grid.shared_bytes, arguments);
  }

 private:
  static const void* workspace_of(const auto&... /*arguments*/) { return nullptr; }
  static const void* workspace_of(const kernels::GridArguments& arguments) { return arguments.memory.start; }

  static void count_launch();
  static void enqueue(void* stream, std::function<void()> work);
  static void enqueue_grid(void* stream, const void* function, unsigned blocks, kernels::BlockShape block,
                           std::size_t shared_bytes, const void* workspace, std::function<void()> thread);
};

// NOLINTEND(readability-convert-member-functions-to-static)

}  // namespace fusegrad::engine
