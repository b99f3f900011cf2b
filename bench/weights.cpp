/// fusegrad's side of weights.py. Reads raw float64 covariances, for groups of 4 at d = 3, from standard
/// input. Writes the best time of a whole `fuse` call in seconds, and then the weights, in the same form.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <limits>
#include <vector>

#include "fusegrad/runtime.hpp"

int main() {
  constexpr int kDim = 3;
  constexpr int kGroupSize = 4;
  std::vector<double> cov;
  std::vector<fusegrad::Index> group;
  for (std::array<double, 9> one{}; std::fread(one.data(), sizeof one, 1, stdin) == 1;) {
    cov.insert(cov.end(), one.begin(), one.end());
    group.push_back(static_cast<fusegrad::Index>(group.size() / kGroupSize));
  }
  const std::vector<double> mean(group.size() * kDim);

  const fusegrad::Runtime runtime({.backend = "cpu", .threads = 1});
  fusegrad::Fused<> fused;
  double best = std::numeric_limits<double>::infinity();
  for (int repeat = 0; repeat < 15; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    fused = runtime.fuse<double>(fusegrad::Rule::intersection, {kDim, mean, cov}, group);
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::fwrite(&best, sizeof best, 1, stdout);
  std::fwrite(fused.weight.data(), sizeof(double), fused.weight.size(), stdout);
}
