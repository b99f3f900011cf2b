#pragma once

#include <chrono>
#include <cstddef>
#include <string_view>

namespace fusegrad::cli {

/// A line on standard error that rewrites itself. It shows only on a terminal, and only after a second.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { stop(); }

  /// As in "read 1200000 rows (45%)". With a `whole` of 0 there is no percentage.
  void show(std::string_view verb, std::size_t rows, std::size_t part, std::size_t whole);

  void show(std::string_view text);

  /// A line that stays, and is printed wherever standard error goes.
  void report(std::string_view text);

  /// Erases the line for good.
  void stop();

 private:
  std::chrono::steady_clock::time_point next_;
  bool on_;
  bool shown_ = false;
};

}  // namespace fusegrad::cli
