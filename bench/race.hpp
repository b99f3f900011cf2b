/// What the comparisons with Eigen share.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <functional>
#include <stdexcept>
#include <vector>

#include "bench/common.hpp"
#include "fusegrad/kept_plan.hpp"

namespace fusegrad::bench {

inline void print_header(const char* first, const char* second) {
  std::printf("\n%-12s %3s %10s %10s %8s\n", "", "d", first, second, "ratio");
}

/// Prints each one's nanoseconds for an item, and the first over the second.
inline void race(const char* name, int dim, std::size_t count, const std::function<void()>& first,
                 const std::function<void()>& second) {
  const auto [first_time, second_time] = best_seconds_within(1, 15, first, second);
  const double each = 1e9 / static_cast<double>(count);
  std::printf("%-12s %3d %10.1f %10.1f %7.2fx\n", name, dim, first_time * each, second_time * each,
              first_time / second_time);
}

inline void check_agreement(const std::vector<double>& ours, const std::vector<double>& theirs) {
  const auto close = [](double a, double b) { return std::abs(a - b) <= 1e-9 * (1 + std::abs(b)); };
  if (!std::ranges::equal(ours, theirs, close)) throw std::runtime_error("the two disagree");
}

template <class Theirs>
void check_agreement(const Outputs<>& ours, const Theirs& theirs) {
  check_agreement(ours.cost, theirs.cost);
  check_agreement(ours.grad_mean, theirs.grad_mean);
  check_agreement(ours.grad_cov, theirs.grad_cov);
}

inline Estimates<> view_of(const Sample& sample) { return {sample.dim, sample.mean, sample.cov}; }

inline Gradients<> room_for_gradients(const Sample& sample) {
  return {std::vector<double>(sample.mean.size() / sample.dim), sample.mean, sample.cov, {}};
}

/// calls.cpp: from Eigen's structs, and on five estimates.
void compare_calls(const Runtime& runtime);

}  // namespace fusegrad::bench
