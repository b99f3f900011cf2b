#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "fusegrad/arrays.hpp"

namespace fusegrad::bench {

struct Sample {
  int dim;
  std::vector<double> mean{};
  std::vector<double> cov{};
};

inline Sample random_batch(int dim, std::size_t count, unsigned seed) {
  const std::size_t d = dim;
  std::mt19937_64 random(seed);
  std::uniform_real_distribution<double> uniform(-1, 1);
  std::vector<double> root(d * d);
  Sample batch{dim};
  for (std::size_t n = 0; n < count; ++n) {
    std::ranges::generate(root, [&] { return uniform(random); });
    for (std::size_t i = 0; i < d; ++i) {
      batch.mean.push_back(uniform(random));
      for (std::size_t j = 0; j < d; ++j) {
        const double product = std::inner_product(&root[i * d], &root[i * d] + d, &root[j * d], 0.0);
        batch.cov.push_back(3 * product / dim + (i == j ? 0.5 : 0));
      }
    }
  }
  return batch;
}

inline std::vector<Index> consecutive_groups(std::size_t count, std::size_t size) {
  std::vector<Index> group(count);
  for (std::size_t i = 0; i < count; ++i) group[i] = static_cast<Index>(i / size);
  return group;
}

/// Groups of that size on average, of Poisson sizes, whose members lie anywhere.
inline std::vector<Index> shuffled_groups(std::size_t count, std::size_t size) {
  std::vector<Index> group(count);
  std::mt19937 random(count);
  std::ranges::generate(group, [&] { return static_cast<Index>(random() % (count / size)); });
  return group;
}

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// They take turns, so that all meet the same machine, and the best time of each counts.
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

}  // namespace fusegrad::bench
