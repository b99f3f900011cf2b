/// Times the cpu back end beside the Eigen loops. docs/performance.md has the method and the figures.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <exception>
#include <functional>
#include <limits>
#include <numeric>
#include <random>
#include <stdexcept>
#include <vector>

#include "eigen_loops.hpp"
#include "fusegrad/runtime.hpp"

namespace fusegrad::bench {
namespace {

constexpr int kRepeats = 15;
constexpr std::size_t kCovarianceEntries = 2'000'000;  // 16 MB in each array

struct Batch {
  Batch(int dimension, std::size_t count, std::mt19937& random) : dim(dimension) {
    const std::size_t d = dim;
    std::uniform_real_distribution<double> uniform(-1, 1);
    std::vector<double> root(d * d);
    for (std::size_t n = 0; n < count; ++n) {
      std::ranges::generate(root, [&] { return uniform(random); });
      for (std::size_t i = 0; i < d; ++i) {
        mean.push_back(uniform(random));
        for (std::size_t j = 0; j < d; ++j) {
          const double product = std::inner_product(&root[i * d], &root[i * d] + d, &root[j * d], 0.0);
          cov.push_back(3 * product / dim + (i == j ? 0.5 : 0));
        }
      }
    }
  }

  int dim;
  std::vector<double> mean;
  std::vector<double> cov;
};

void check_agreement(const std::vector<double>& ours, const std::vector<double>& theirs) {
  const auto close = [](double a, double b) { return std::abs(a - b) <= 1e-9 * (1 + std::abs(b)); };
  if (!std::ranges::equal(ours, theirs, close)) throw std::runtime_error("fusegrad and Eigen disagree");
}

/// The two take turns, so that both meet the same machine, and the best time of each counts.
void race(const char* name, int dim, std::size_t count, const std::function<void()>& eigen,
          const std::function<void()>& ours) {
  const auto nanoseconds_each = [&](const std::function<void()>& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() /
           static_cast<double>(count);
  };
  double eigen_time = std::numeric_limits<double>::infinity();
  double our_time = eigen_time;
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    eigen_time = std::min(eigen_time, nanoseconds_each(eigen));
    our_time = std::min(our_time, nanoseconds_each(ours));
  }
  std::printf("%-12s %3d %10.1f %10.1f %7.1fx\n", name, dim, eigen_time, our_time, eigen_time / our_time);
}

void compare(const Runtime& runtime, int dim) {
  const std::size_t count = kCovarianceEntries / dim / dim / kGroupSize * kGroupSize;
  std::mt19937 random(dim);
  const Batch sources(dim, count, random);
  const Batch goals(dim, count, random);
  const Estimates<> estimates{.dim = dim, .mean = sources.mean, .cov = sources.cov};
  const Targets<> targets{.mean = goals.mean, .cov = goals.cov};

  const Cost kl("kl");
  Gradients<> gradients = runtime.gradients(kl, estimates, targets);
  Gradients<> eigen_gradients{.cost = std::vector<double>(count),
                              .grad_mean = std::vector<double>(sources.mean.size()),
                              .grad_cov = std::vector<double>(sources.cov.size()),
                              .status = {}};
  race(
      "kl", dim, count, [&] { eigen_kl(estimates, targets, eigen_gradients); },
      [&] { runtime.gradients(kl, estimates, targets, gradients); });
  check_agreement(gradients.cost, eigen_gradients.cost);
  check_agreement(gradients.grad_mean, eigen_gradients.grad_mean);
  check_agreement(gradients.grad_cov, eigen_gradients.grad_cov);

  std::vector<Index> group(count);
  for (std::size_t i = 0; i < count; ++i) group[i] = static_cast<Index>(i / kGroupSize);
  Fused<> fused = runtime.fuse(Rule::information, estimates, group);
  Fused<> eigen_fused = fused;
  std::ranges::fill(eigen_fused.mean, 0);
  std::ranges::fill(eigen_fused.cov, 0);
  race(
      "information", dim, count, [&] { eigen_information(estimates, eigen_fused); },
      [&] { runtime.fuse(Rule::information, estimates, group, fused); });
  check_agreement(fused.mean, eigen_fused.mean);
  check_agreement(fused.cov, eigen_fused.cov);
}

}  // namespace
}  // namespace fusegrad::bench

int main() {
  try {
    const fusegrad::Runtime runtime({.backend = "cpu", .threads = 1});
    std::printf("Nanoseconds per estimate: one thread, float64, %s\n\n%-12s %3s %10s %10s %8s\n",
                fusegrad::Runtime::instruction_sets().front().c_str(), "", "d", "Eigen", "fusegrad", "ratio");
    for (const int dim : {3, 6, 12, 32}) fusegrad::bench::compare(runtime, dim);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
