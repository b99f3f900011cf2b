/// Repeated timings, and their files in the JSON form of Google Benchmark.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace fusegrad::cli {

struct Timing {
  std::string name;
  std::size_t items = 1;
  std::size_t iterations = 1;         ///< The calls in one repetition
  std::vector<double> seconds{};      ///< The time of one call, in each repetition
  std::vector<double> cpu_seconds{};  ///< The CPU time of one call, summed over the threads

  [[nodiscard]] double median() const;
  /// Half the distance between the quartiles, as a share of the median.
  [[nodiscard]] double spread() const;
};

/// Fills in each call's timing. The calls take turns, so that a slow spell of the machine widens every spread
/// instead of moving one median.
void measure(std::span<const std::function<void()>> calls, std::span<Timing> timings);

enum class Change : std::uint8_t { none, faster, slower };

/// A change counts if it is over 5%, and over twice the sum of the two spreads.
Change change_between(const Timing& before, const Timing& after);

struct Machine {
  std::string backend;
  std::string instruction_set;
  int threads;
};

std::string as_json(const Machine& machine, std::span<const Timing> timings);

/// Reads the names and the seconds. Throws `std::runtime_error`, with the file and the cause.
std::vector<Timing> read_timings(const std::string& path);

}  // namespace fusegrad::cli
