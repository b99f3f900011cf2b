/// Times the cpu back end beside the Eigen loops. docs/performance.md has the method and the figures.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <exception>
#include <functional>
#include <stdexcept>
#include <vector>

#include "bench/common.hpp"
#include "bench/eigen_loops.hpp"
#include "fusegrad/runtime.hpp"

namespace fusegrad::bench {
namespace {

constexpr int kRepeats = 9;
constexpr std::size_t kCovarianceEntries = 2'000'000;  // 16 MB in each array

void check_agreement(const std::vector<double>& ours, const std::vector<double>& theirs) {
  const auto close = [](double a, double b) { return std::abs(a - b) <= 1e-9 * (1 + std::abs(b)); };
  if (!std::ranges::equal(ours, theirs, close)) throw std::runtime_error("fusegrad and Eigen disagree");
}

void race(const char* name, int dim, std::size_t count, const std::function<void()>& theirs,
          const std::function<void()>& ours) {
  const auto [their_time, our_time] = best_seconds(kRepeats, theirs, ours);
  const double each = 1e9 / static_cast<double>(count);
  std::printf("%-12s %3d %10.1f %10.1f %7.2fx\n", name, dim, their_time * each, our_time * each,
              their_time / our_time);
}

void compare_expression(const Runtime& runtime, int dim) {
  const std::size_t count = kCovarianceEntries / dim / dim;
  const Sample sources = random_batch(dim, count, 1);
  const Sample goals = random_batch(dim, count, 2);
  const Estimates<> estimates{.dim = dim, .mean = sources.mean, .cov = sources.cov};
  const Targets<> targets{.mean = goals.mean, .cov = goals.cov};
  const Cost written = compile("0.5*(dot(e, solve(S + T, e)) + logdet(S + T) + d*log(2*pi))", {{{"d", dim}}});
  Gradients<> interpreted = runtime.gradients(written, estimates, targets);
  Gradients<> built_in = interpreted;
  race(
      "nll", dim, count,
      [&] { runtime.gradients_into(estimates, {{written, targets, interpreted.spans()}}); },
      [&] { runtime.gradients_into(estimates, {{Cost("nll"), targets, built_in.spans()}}); });
  check_agreement(interpreted.cost, built_in.cost);
  check_agreement(interpreted.grad_cov, built_in.grad_cov);
}

void compare(const Runtime& runtime, int dim) {
  const std::size_t count = kCovarianceEntries / dim / dim / kGroupSize * kGroupSize;
  const Sample sources = random_batch(dim, count, 1);
  const Sample goals = random_batch(dim, count, 2);
  const Estimates<> estimates{.dim = dim, .mean = sources.mean, .cov = sources.cov};
  const Targets<> targets{.mean = goals.mean, .cov = goals.cov};

  for (const auto& [name, loop] :
       {std::pair("kl", &eigen_kl), std::pair("wasserstein", &eigen_wasserstein)}) {
    Gradients<> ours = runtime.gradients(Cost("trace"), estimates);
    Gradients<> theirs = ours;
    race(
        name, dim, count, [&] { loop(estimates, targets, theirs); },
        [&] { runtime.gradients_into(estimates, {{Cost(name), targets, ours.spans()}}); });
    check_agreement(ours.cost, theirs.cost);
    check_agreement(ours.grad_mean, theirs.grad_mean);
    check_agreement(ours.grad_cov, theirs.grad_cov);
  }

  const std::vector<Index> group = consecutive_groups(count, kGroupSize);
  Fused<> fused = runtime.fuse(Rule::information, estimates, group);
  Fused<> eigen_fused = fused;
  std::ranges::fill(eigen_fused.mean, 0);
  std::ranges::fill(eigen_fused.cov, 0);
  race(
      "information", dim, count, [&] { eigen_information(estimates, eigen_fused); },
      [&] { runtime.fuse_into(Rule::information, estimates, {group}, fused.spans()); });
  check_agreement(fused.mean, eigen_fused.mean);
  check_agreement(fused.cov, eigen_fused.cov);

  Gradients<> ours = runtime.gradients(Cost("trace"), estimates);
  Gradients<> theirs = ours;
  race(
      "through", dim, count, [&] { eigen_through(estimates, theirs); },
      [&] {
        runtime.gradients_through_into<double>(Rule::information, estimates, {group},
                                               {Cost("nll"), {}, ours.spans()});
      });
  check_agreement(ours.cost, theirs.cost);
  check_agreement(ours.grad_mean, theirs.grad_mean);
  check_agreement(ours.grad_cov, theirs.grad_cov);
}

void compare_tracks(const Runtime& runtime, const char* name, int dim, std::size_t length) {
  constexpr std::size_t kMessages = 102'400;
  const Sample sample = random_batch(dim, kMessages, 1);
  const std::vector<Index> group = consecutive_groups(kMessages, length);
  std::vector<double> time(kMessages);
  std::mt19937 random(dim);
  std::ranges::generate(
      time, [&, now = 0.0]() mutable { return now += std::uniform_real_distribution(0.05, 0.15)(random); });
  const EigenTracks tracks{{dim, sample.mean, sample.cov}, time, length, 0.5, 100};

  Gradients<> ours = runtime.gradients(Cost("trace"), tracks.positions);
  Gradients<> theirs = ours;
  const std::vector noise{tracks.process_noise};
  std::vector our_slope{0.0};
  std::vector their_slope{0.0};
  const Operation track{.name = "track",
                        .motion = {.model = "constant-velocity",
                                   .initial_variance = tracks.initial_variance,
                                   .outliers = Outliers::keep}};
  const ArrayViews arrays{{"mean", {sample.mean, {kMessages, static_cast<std::size_t>(dim)}}},
                          {"cov", sample.cov},
                          {"time", time},
                          {"group", group},
                          {"process_noise", noise},
                          {"cost", ours.cost},
                          {"status", ours.status},
                          {"grad_mean", ours.grad_mean},
                          {"grad_cov", ours.grad_cov},
                          {"grad_process_noise", our_slope}};
  race(
      name, dim, kMessages, [&] { their_slope[0] = eigen_innovation(tracks, theirs); },
      [&] { runtime.apply_into(track, arrays); });
  check_agreement(ours.cost, theirs.cost);
  check_agreement(ours.grad_mean, theirs.grad_mean);
  check_agreement(ours.grad_cov, theirs.grad_cov);
  check_agreement(our_slope, their_slope);
}

/// What the default costs on simulated tracks that have only the outliers of chance.
void compare_softening(const Runtime& runtime, int dim) {
  constexpr std::size_t kMessages = 102'400;
  const auto axes = static_cast<std::size_t>(dim);
  std::vector<double> mean(kMessages * axes);
  std::vector<double> cov(kMessages * axes * axes);
  std::vector<double> time(kMessages);
  std::mt19937 random(dim);
  std::normal_distribution<> normal;
  for (std::size_t axis = 0; axis < axes; ++axis) {
    double position = 0;
    double speed = 0;
    for (std::size_t i = 0; i < kMessages; ++i) {
      const double push = normal(random);
      position += speed + push / 2 + normal(random) / std::sqrt(12);
      speed += push;
      time[i] = static_cast<double>(i);
      mean[i * axes + axis] = position + normal(random);
      cov[(i * axes + axis) * axes + axis] = 1;
    }
  }
  const std::vector<Index> group = consecutive_groups(kMessages, 100);
  const std::vector noise{1.0};
  Gradients<> out = runtime.gradients(Cost("trace"), Estimates<>{dim, mean, cov});
  const ArrayViews arrays{{"mean", {mean, {kMessages, axes}}},
                          {"cov", cov},
                          {"time", time},
                          {"group", group},
                          {"process_noise", noise},
                          {"cost", out.cost},
                          {"status", out.status},
                          {"grad_mean", out.grad_mean},
                          {"grad_cov", out.grad_cov}};
  const auto track = [&](Outliers outliers) {
    runtime.apply_into({.name = "track", .motion = {.model = "constant-velocity", .outliers = outliers}},
                       arrays);
  };
  race("innovation", dim, kMessages, [&] { track(Outliers::soften); }, [&] { track(Outliers::keep); });
}

}  // namespace
}  // namespace fusegrad::bench

int main() {
  try {
    const fusegrad::Runtime runtime({.backend = "cpu", .threads = 1});
    std::printf("Nanoseconds per estimate: one thread, float64, %s\n\n%-12s %3s %10s %10s %8s\n",
                fusegrad::Runtime::instruction_sets().front().c_str(), "", "d", "Eigen", "fusegrad", "ratio");
    for (const int dim : fusegrad::bench::kEigenDims) fusegrad::bench::compare(runtime, dim);
    for (const int dim : {2, 3, 4}) {
      fusegrad::bench::compare_tracks(runtime, "innovation", dim, 100);
      fusegrad::bench::compare_tracks(runtime, "one track", dim, 102'400);
    }
    std::printf("\n%-12s %3s %10s %10s %8s\n", "", "d", "soften", "keep", "ratio");
    for (const int dim : {2, 3, 4}) fusegrad::bench::compare_softening(runtime, dim);
    std::printf("\n%-12s %3s %10s %10s %8s\n", "", "d", "expression", "built in", "ratio");
    for (const int dim : {3, 6, 12}) fusegrad::bench::compare_expression(runtime, dim);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
