#include <cmath>
#include <numbers>

#include "tests/support/each_backend.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

const double kLog2Pi = std::log(2 * std::numbers::pi);

struct WorkedExample {
  const char* cost;
  std::vector<double> target_cov;
  double value;
  std::vector<double> grad_mean;
  std::vector<double> grad_cov;
};

/// Worked by hand for m = (2, 1), S = [2 1; 1 2] and t = (1, −1), so e = (1, 2).
std::vector<WorkedExample> worked_examples() {
  return {
      {"linear", {}, 1, {1, -1}, {0, 0, 0, 0}},
      {"quadratic", {}, 2.5, {1, 2}, {0, 0, 0, 0}},
      {"quadratic", {2, 0, 0, 8}, 0.5, {0.5, 0.25}, {0, 0, 0, 0}},
      {"nll", {}, 1 + std::log(3) / 2 + kLog2Pi, {0, 1}, {1. / 3, -1. / 6, -1. / 6, -1. / 6}},
      {"nll", {2, -1, -1, 2}, 0.625 + std::log(4) + kLog2Pi, {0.25, 0.5}, {0.09375, -0.0625, -0.0625, 0}},
      {"expected-quadratic", {}, 4.5, {1, 2}, {0.5, 0, 0, 0.5}},
      {"huber", {}, 1, {0, 1}, {0, 0, 0, -0.5}},
      {"student-t",
       {},
       kLog2Pi + std::log(3) / 2 + 3 * std::log(1.5),
       {0, 1},
       {1. / 3, -1. / 6, -1. / 6, -1. / 6}},
      {"reverse-kl", {2, 1, 1, 2}, 1, {0, 1}, {0, 0, 0, -0.5}},
      {"bhattacharyya", {2, 1, 1, 2}, 0.25, {0, 0.25}, {0, 0, 0, -0.0625}},
      {"wasserstein", {}, 9, {2, 4}, {1, 0, 0, 1}},
      {"wasserstein", {8, 4, 4, 8}, 9, {2, 4}, {-1, 0, 0, -1}},
      {"logdet", {}, std::log(3), {0, 0}, {2. / 3, -1. / 3, -1. / 3, 2. / 3}},
      {"trace", {}, 4, {0, 0}, {1, 0, 0, 1}},
      {"kl", {}, 3.5 - std::log(3) / 2, {1, 2}, {1. / 6, 1. / 6, 1. / 6, 1. / 6}},
      {"kl", {2, 1, 1, 2}, 1, {0, 1}, {0, 0, 0, 0}},
  };
}

using Costs = EachBackend;

TEST_P(Costs, MatchWorkedExamples) {
  in_both_precisions([&]<class Real>(Real) {
    const Gaussians<Real> estimate{2, {2, 1}, {2, 1, 1, 2}};
    for (const WorkedExample& example : worked_examples()) {
      SCOPED_TRACE(example.cost);
      Gaussians<Real> target{2};
      target.add({1, -1}, example.target_cov);
      const auto got = runtime.gradients(Cost(example.cost), estimate.estimates(), target.targets());
      EXPECT_EQ(got.status[0], Status::ok);
      EXPECT_TRUE(matches<Real>(got.cost, {example.value}));
      EXPECT_TRUE(matches<Real>(got.grad_mean, example.grad_mean));
      EXPECT_TRUE(matches<Real>(got.grad_cov, example.grad_cov));
    }
  });
}

TEST_P(Costs, HaveTheGradientsOfTheirValues) {
  constexpr double kStep =
      1e-5;  // A central difference is then good to about its square, times the curvature.
  for (const CostInfo& info : costs()) {
    if (info.of_group) continue;
    for (const int dim : {1, 3, 6, 7, 33}) {
      Sampler sampler(dim, dim);
      const auto estimate = sampler.draw<double>(1, 2);
      const auto target = sampler.draw<double>(1, 2);
      const auto direction = sampler.draw<double>(1, 2);
      const auto at = [&](double step) {
        Gaussians<> moved = estimate;
        for (int i = 0; i < dim; ++i) moved.mean[i] += step * direction.mean[i];
        for (int k = 0; k < dim * dim; ++k) moved.cov[k] += step * direction.cov[k];
        return runtime.gradients(Cost(info.name), moved.estimates(), target.targets());
      };
      const auto gradients = at(0);
      double derivative = 0;
      for (int i = 0; i < dim; ++i) derivative += gradients.grad_mean[i] * direction.mean[i];
      for (int k = 0; k < dim * dim; ++k) derivative += gradients.grad_cov[k] * direction.cov[k];
      EXPECT_NEAR((at(kStep).cost[0] - at(-kStep).cost[0]) / (2 * kStep), derivative,
                  1e-7 * (1 + std::abs(derivative)))
          << info.name << ", d = " << dim;
    }
  }
}

TEST_P(Costs, TakeTargetsSharedOrByIndexAsIfEachHadItsOwn) {
  Sampler sampler(1, 3);
  const auto estimates = sampler.draw<double>(5);
  const auto table = sampler.draw<double>(3);
  const std::vector<Index> index{2, 0, 2, 1, 0};
  Gaussians<> indexed{3};
  Gaussians<> one_cov{3};
  for (const Index i : index) {
    indexed.add_from(table, i);
    one_cov.add(table.mean_of(i), table.cov_of(0));
  }
  const auto kl = [&](const Targets<>& targets) {
    return runtime.gradients(Cost("kl"), estimates.estimates(), targets).cost;
  };
  EXPECT_EQ(kl({.mean = table.mean, .cov = table.cov, .index = index}), kl(indexed.targets()));
  EXPECT_EQ(kl({.mean = one_cov.mean, .cov = table.cov_of(0)}), kl(one_cov.targets()));
  EXPECT_EQ(kl({}), kl(Gaussians<>{3, {0, 0, 0}, {1, 0, 0, 0, 1, 0, 0, 0, 1}}.targets()));
}

TEST_P(Costs, ResolveAMillimetreAtTheRadiusOfTheEarthInFloat32) {
  const double millimetre = 0x1p-10;
  const Gaussians<float> estimate{1, {6378137 + millimetre}, {1}};
  const Gaussians<float> target{1, {6378137}, {1}};
  EXPECT_EQ(runtime.gradients(Cost("quadratic"), estimate.estimates(), target.targets()).grad_mean[0],
            millimetre);
}

TEST_P(Costs, SurviveADeterminantThatDoesNotFit) {
  in_both_precisions([&]<class Real>(Real) {
    const double huge = std::is_same_v<Real, float> ? 0x1p60 : 0x1p500;
    for (const double variance : {huge, 1 / huge}) {
      Gaussians<Real> estimate{3};
      estimate.add({0, 0, 0}, {variance, 0, 0, 0, variance, 0, 0, 0, variance});
      EXPECT_TRUE(matches<Real>(runtime.gradients(Cost("nll"), estimate.estimates()).cost,
                                {1.5 * (std::log(variance) + kLog2Pi)}));
      EXPECT_TRUE(matches<Real>(runtime.gradients(Cost("kl"), estimate.estimates()).cost,
                                {1.5 * (variance - 1 - std::log(variance))}));
    }
  });
}

TEST_P(Costs, PutAnEstimateAtNoDistanceFromItself) {
  in_both_precisions([&]<class Real>(Real) {
    const auto estimates = Sampler(1, 6, 1e4).draw<Real>(9, 1e3);
    EXPECT_EQ(runtime.gradients(Cost("kl"), estimates.estimates(), estimates.targets()).cost,
              std::vector<Real>(9));
  });
}

TEST_P(Costs, OfAChanceStayFiniteFarIntoBothTails) {
  const Gaussians<> estimates{1, {1, 1 + 1e6, -1e6, 0, 2}, {1, 1, 1, 0, 0}};
  const auto got =
      runtime.gradients(Cost("chance", {{"limit", 1}}), estimates.estimates(), {.mean = std::vector{1.0}});
  EXPECT_TRUE(matches<double>(row(got.cost, 0, 1), {std::log(2)}));
  EXPECT_TRUE(matches<double>(row(got.cost, 1, 1), {5e11 + std::log(1e6) + kLog2Pi / 2}));
  EXPECT_TRUE(matches<double>(row(got.grad_mean, 1, 1), {1e6 + 1e-6}));
  EXPECT_EQ(row(got.cost, 1, 2), (std::vector<double>{0, 0}));
  EXPECT_EQ(got.status[4], Status::not_finite);
}

TEST_P(Costs, OfAStudentTBecomeNllAsItsTailsThin) {
  const auto estimates = Sampler(1, 3).draw<double>(4, 2);
  EXPECT_TRUE(
      matches<double>(runtime.gradients(Cost("student-t", {{"nu", 1e18}}), estimates.estimates()).cost,
                      runtime.gradients(Cost("nll"), estimates.estimates()).cost));
}

FUSEGRAD_RUN_ON(Costs, FUSEGRAD_ALL_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
