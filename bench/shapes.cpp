/// Times the cpu back end against itself: across sizes, kinds of group, threads and precisions.
#include <cstdio>

#include "bench/common.hpp"
#include "fusegrad/runtime.hpp"

namespace fusegrad::bench {
namespace {

constexpr int kRounds = 9;
constexpr std::size_t kEntries = 1'000'000;

/// Each returns a function that runs one job again, into the same memory.
template <class Real = double>
std::function<void()> cost_job(const Runtime& runtime, const char* name, int dim, std::size_t count) {
  const Sample a = random_batch(dim, count, 1);
  const Sample b = random_batch(dim, count, 2);
  const std::vector<Real> cov(a.cov.begin(), a.cov.end());
  return [=, cost = Cost(name), target_cov = std::vector<Real>(b.cov.begin(), b.cov.end()),
          out = runtime.gradients<Real>(Cost("trace"), {dim, a.mean, cov})]() mutable {
    runtime.gradients_into<Real>({dim, a.mean, cov}, {{cost, {b.mean, target_cov}, out.spans()}});
  };
}

template <class Real = double>
std::function<void()> fusion_job(const Runtime& runtime, int dim, const std::vector<Index>& group) {
  const Sample a = random_batch(dim, group.size(), 1);
  const std::vector<Real> cov(a.cov.begin(), a.cov.end());
  return [=, out = runtime.fuse<Real>(Rule::average, {dim, a.mean, cov}, group)]() mutable {
    runtime.fuse_into<Real>(Rule::information, {dim, a.mean, cov}, {group}, out.spans());
  };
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
    const auto [kl, fusion] = best_seconds(kRounds, cost_job(runtime, "kl", dim, count),
                                           fusion_job(runtime, dim, consecutive_groups(count, 8)));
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
  const std::vector<Index> equal = consecutive_groups(count, 8);
  const std::vector<Index> giant(count);
  ratio("information: one giant group / equal ones", dim, fusion_job(one, dim, giant),
        fusion_job(one, dim, equal));
  const std::vector<Index> larger(8 * count);  // Long enough that waking a thread does not show
  ratio("information, one giant group: one thread / two", dim, fusion_job(one, dim, larger),
        fusion_job(two, dim, larger));
  ratio("wasserstein: one thread / two", dim, cost_job(one, "wasserstein", dim, count),
        cost_job(two, "wasserstein", dim, count));
  ratio("kl: float64 / float32", dim, cost_job(one, "kl", dim, count),
        cost_job<float>(one, "kl", dim, count));
  ratio("information: float64 / float32", dim, fusion_job(one, dim, equal),
        fusion_job<float>(one, dim, equal));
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
        best_seconds(2, cost_job(runtime, "kl", dim, count), cost_job(runtime, "wasserstein", dim, count));
    const double each = 1e3 / static_cast<double>(count);
    std::printf("d=%-3d ms per estimate: kl %7.3f, wasserstein %7.3f\n", dim, kl * each, wasserstein * each);
  }
}

void one_estimate(int dim) {
  constexpr int kCalls = 10'000;
  const Runtime runtime;
  const Cost cost("kl");
  const Sample a = random_batch(dim, 1, 1);
  const auto [seconds] = best_seconds(kRounds, [&] {
    for (int call = 0; call < kCalls; ++call)
      static_cast<void>(runtime.gradients<double>(cost, {dim, a.mean, a.cov}, {a.mean, a.cov}));
  });
  std::printf("%-52s d=%-2d %5.2f\n", "kl of one estimate, in microseconds", dim, seconds * 1e6 / kCalls);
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
  for (const int dim : {3, 6}) bench::one_estimate(dim);
}
