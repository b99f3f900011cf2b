/// Times the cpu back end against itself: across sizes, kinds of group, threads and precisions.
#include <cmath>
#include <cstdio>
#include <random>

#include "bench/common.hpp"
#include "fusegrad/runtime.hpp"

namespace fusegrad::bench {
namespace {

constexpr int kRounds = 9;
constexpr std::size_t kEntries = 1'000'000;

std::function<void()> runner(const Runtime& runtime, const char* job, const Size& size) {
  return Workload(job_named(job), size).runner(runtime);
}

std::size_t count_for(int dim) { return kEntries / dim / dim / 8 * 8; }

void sizes(const Runtime& runtime) {
  std::puts(
      "ns per estimate, and over the geometric mean of the two neighbours\n  d         kl          "
      "information");
  std::vector<std::array<double, 2>> times;
  constexpr int kFirst = 5;
  for (int dim = kFirst; dim <= 34; ++dim) {
    const std::size_t count = count_for(dim) / 32 * 8;
    const auto [kl, fusion] = best_seconds(kRounds, runner(runtime, "kl", {dim, count}),
                                           runner(runtime, "information", {dim, count}));
    times.push_back({kl * 1e9 / static_cast<double>(count), fusion * 1e9 / static_cast<double>(count)});
  }
  for (std::size_t k = 1; k + 1 < times.size(); ++k) {
    const auto step = [&](int job) {
      return times[k][job] / std::sqrt(times[k - 1][job] * times[k + 1][job]);
    };
    std::printf("%3zu %10.0f %5.2f %10.0f %5.2f\n", k + kFirst, times[k][0], step(0), times[k][1], step(1));
  }
}

void ratio(const char* what, int dim, const std::function<void()>& above,
           const std::function<void()>& below) {
  const auto [first, second] = best_seconds(kRounds, above, below);
  std::printf("%-52s d=%-2d %5.2f\n", what, dim, first / second);
}

void variants(const Runtime& one, const Runtime& two, int dim) {
  const std::size_t count = 2 * count_for(dim);
  const Size equal{dim, count};
  const Size narrow{.dim = dim, .items = count, .precision = Precision::f32};
  const auto giant = [dim](std::size_t members) { return Size{dim, members, static_cast<int>(members)}; };
  ratio("information: one giant group / equal ones", dim, runner(one, "information", giant(count)),
        runner(one, "information", equal));
  const Size larger = giant(8 * count);  // Long enough that waking a thread does not show
  ratio("information, one giant group: one thread / two", dim, runner(one, "information", larger),
        runner(two, "information", larger));
  ratio("wasserstein: one thread / two", dim, runner(one, "wasserstein", equal),
        runner(two, "wasserstein", equal));
  ratio("kl: float64 / float32", dim, runner(one, "kl", equal), runner(one, "kl", narrow));
  ratio("information: float64 / float32", dim, runner(one, "information", equal),
        runner(one, "information", narrow));
}

/// One group of honest estimates, of which a share is moved so many standard deviations to one side.
std::function<void()> gate_job(const Runtime& runtime, std::size_t count, double share, double distance) {
  constexpr int kDim = 3;
  std::mt19937 random(count);
  std::vector<double> mean(count * kDim);
  std::vector<double> cov(count * kDim * kDim);
  for (std::size_t k = 0; k < mean.size(); ++k) {
    const double sigma = std::uniform_real_distribution(1.0, 3.0)(random);
    const std::size_t percentile = k / kDim % 100;
    const bool is_outlier = static_cast<double>(percentile) < 100 * share;
    mean[k] = sigma * std::normal_distribution()(random) + (is_outlier ? 2 * distance : 0);
    cov[k * kDim + k % kDim] = sigma * sigma;
  }
  return [=, group = std::vector<Index>(count)] {
    static_cast<void>(runtime.fuse<double>(Rule::information, {kDim, mean, cov}, group, {.gate = 0.99}));
  };
}

void gate_growth(const Runtime& runtime) {
  const auto growth = [&](const char* what, double share, double distance) {
    ratio(what, 3, gate_job(runtime, 40'000, share, distance), gate_job(runtime, 4'000, share, distance));
  };
  growth("gate, 40,000 members / 4,000: no outliers", 0, 0);
  growth("gate, the same: a fifth at 6 sigma", 0.2, 6);
  growth("gate, the same: a fifth at 1,000 sigma", 0.2, 1000);
}

void large_sizes(const Runtime& runtime) {
  for (const int dim : {64, 128, 129, 512}) {
    const std::size_t count = dim > 200 ? 1 : 16;
    const auto [kl, wasserstein] =
        best_seconds(2, runner(runtime, "kl", {dim, count}), runner(runtime, "wasserstein", {dim, count}));
    const double each = 1e3 / static_cast<double>(count);
    std::printf("d=%-3d ms per estimate: kl %7.3f, wasserstein %7.3f\n", dim, kl * each, wasserstein * each);
  }
}

}  // namespace
}  // namespace fusegrad::bench

int main() {
  namespace bench = fusegrad::bench;
  const fusegrad::Runtime one({.backend = "cpu", .threads = 1});
  const fusegrad::Runtime two({.backend = "cpu", .threads = 2});
  bench::sizes(one);
  bench::large_sizes(one);
  std::puts("");
  for (const int dim : {6, 12}) bench::variants(one, two, dim);
  bench::gate_growth(one);
}
