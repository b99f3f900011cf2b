#pragma once

#include <cstddef>
#include <functional>

#include <oneapi/tbb/task_arena.h>

#include "host/storage/output_file.hpp"

namespace fusegrad::cli {

/// Threads that turn results into text, which takes far longer than computing them.
class Printers {
 public:
  using Print = std::function<void(std::size_t begin, std::size_t end, const host::TextSink& sink)>;

  /// 0 means every core.
  explicit Printers(int threads);

  /// Prints `count` rows of dimension `dim`, a piece at a time on any of the threads. `done` gets each
  /// piece's end and text, in order and one at a time.
  void print(std::size_t count, std::size_t dim, const Print& print,
             const std::function<void(std::size_t end, std::string_view text)>& done);

 private:
  tbb::task_arena arena_;
};

}  // namespace fusegrad::cli
