#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <exception>
#include <functional>
#include <limits>

#include "host/benchmark/workload.hpp"

namespace fusegrad::bench {

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The contenders take turns, so that all meet the same machine, and the best time of each counts.
template <class... Work>
std::array<double, sizeof...(Work)> best_seconds(int rounds, const Work&... work) {
  std::array<double, sizeof...(Work)> best{};
  best.fill(std::numeric_limits<double>::infinity());
  for (int round = 0; round < rounds; ++round) {
    const std::array times{seconds_of(work)...};
    std::ranges::transform(best, times, best.begin(), std::ranges::min);
  }
  return best;
}

/// `best_seconds` for at least so many rounds, and for about so long. Other work on a shared machine can slow
/// a core for most of a second.
inline std::array<double, 2> best_seconds_within(double seconds, int rounds,
                                                 const std::function<void()>& first,
                                                 const std::function<void()>& second) {
  const auto [first_trial, second_trial] = best_seconds(2, first, second);
  return best_seconds(std::max(static_cast<int>(seconds / (first_trial + second_trial)), rounds), first,
                      second);
}

/// Runs a benchmark as a program's `main`, and returns the exit code.
inline int exit_code_of(void (*benchmark)()) try {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  benchmark();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

}  // namespace fusegrad::bench
