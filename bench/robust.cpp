/// The time of `robust` over that of `information`, on groups that are as their covariances say.
#include <cstdio>
#include <exception>
#include <random>
#include <vector>

#include "bench/common.hpp"
#include "fusegrad/runtime.hpp"

namespace fusegrad::bench {
namespace {

/// Gives each estimate the error that its covariance states, by the Cholesky factor.
Sample honest_batch(int dim, std::size_t count) {
  const std::size_t d = dim;
  Sample sample = random_batch(dim, count, 1);
  std::mt19937_64 random(dim);
  std::normal_distribution<double> normal;
  std::ranges::fill(sample.mean, 0);
  std::vector<double> root(d * d);
  for (std::size_t n = 0; n < count; ++n) {
    for (std::size_t j = 0; j < d; ++j) {
      const double draw = normal(random);
      for (std::size_t i = j; i < d; ++i) {
        const double rest = sample.cov[(n * d + i) * d + j] -
                            std::inner_product(&root[i * d], &root[i * d] + j, &root[j * d], 0.0);
        root[i * d + j] = i == j ? std::sqrt(rest) : rest / root[j * d + j];
        sample.mean[n * d + i] += root[i * d + j] * draw;
      }
    }
  }
  return sample;
}

void compare(const Runtime& runtime, int dim, std::size_t size) {
  const std::size_t count = dim < 6 ? 240'000 : 48'000;
  const Sample sample = honest_batch(dim, count);
  const std::vector<Index> group = consecutive_groups(count, size);
  std::vector<Index> own_sender(count);
  std::vector<Index> repeating_sender(count);
  for (std::size_t k = 0; k < count; ++k) {
    own_sender[k] = static_cast<Index>(k % size);
    repeating_sender[k] = own_sender[k] / 4;
  }
  const auto fusing = [&](Rule rule, const std::vector<Index>* sender = nullptr,
                          std::optional<Rule> within = {}) {
    return [&, rule, sender, within] {
      ArrayViews arrays{{"mean", {sample.mean, {count, static_cast<std::size_t>(dim)}}},
                        {"cov", sample.cov},
                        {"group", group}};
      if (sender != nullptr) arrays["sender"] = *sender;
      static_cast<void>(runtime.apply({.name = "fuse", .fusion = rule, .within = within}, arrays));
    };
  };
  const auto [plain, robust, with_senders, pooled, with_repeats] =
      best_seconds(9, fusing(Rule::information), fusing(Rule::robust), fusing(Rule::robust, &own_sender),
                   fusing(Rule::information, &repeating_sender, Rule::intersection),
                   fusing(Rule::robust, &repeating_sender));
  std::printf("%3d %8zu %12.1f %8.2f %8.2f %8.2f %8.2f\n", dim, size,
              1e9 * plain / static_cast<double>(count), robust / plain, with_senders / plain,
              with_repeats / plain, with_repeats / pooled);
}

}  // namespace
}  // namespace fusegrad::bench

int main() try {
  const fusegrad::Runtime runtime({.backend = "cpu", .threads = 1});
  std::puts(
      "The time of robust over information's: one thread, float64. With repeats, each sender has four "
      "members,\n"
      "and the last column is over information with --within intersection.\n\n"
      "  d  members  information   robust  senders  repeats   within");
  for (const int dim : {2, 3, 6, 12}) {
    for (const std::size_t size : {3, 5, 16, 1000}) fusegrad::bench::compare(runtime, dim, size);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
