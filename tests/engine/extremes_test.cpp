/// Inputs at the edges: tiny and huge units, vague headings, singular targets and sparse group numbers.
#include <cmath>
#include <numbers>
#include <numeric>

#include "tests/support/each_backend.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

using Extremes = EachBackend;

template <class T>
std::vector<T> times(std::vector<T> values, double factor) {
  for (T& value : values) value = static_cast<T>(value * factor);
  return values;
}

/// Σ x xᵀ over so many random vectors.
std::vector<double> of_rank(int rank, Sampler& sampler) {
  std::vector<double> sum;
  for (int k = 0; k < rank; ++k) {
    const std::vector<double> x = sampler.mean();
    sum.resize(x.size() * x.size());
    for (std::size_t at = 0; at < sum.size(); ++at) sum[at] += x[at / x.size()] * x[at % x.size()];
  }
  return sum;
}

TEST_P(Extremes, GradientsThroughEveryRuleFollowTheUnits) {
  const std::vector<Index> group(5);
  in_both_precisions([&]<class Real>(Real) {
    const auto members = Sampler(1, 2).draw<Real>(5);
    for (const int power : {-1, 1}) {
      const double unit = std::ldexp(1.0, power * (sizeof(Real) == sizeof(float) ? 52 : 480));
      const Gaussians<Real> scaled{2, times(members.mean, unit), times(members.cov, unit * unit)};
      for (const Fusion& fusion : std::vector<Fusion>{Rule::mixture,
                                                      Rule::information,
                                                      Rule::intersection,
                                                      {Rule::intersection, Weights::trace, 0.01}}) {
        const auto want = runtime.gradients_through(Cost("quadratic"), fusion, members.estimates(), group);
        const auto got = runtime.gradients_through(Cost("quadratic"), fusion, scaled.estimates(), group);
        EXPECT_TRUE(agree<Real>(times(got.grad_mean, 1 / unit), want.grad_mean, 10)) << unit;
        EXPECT_TRUE(agree<Real>(got.grad_cov, want.grad_cov, 10)) << unit;
      }
    }
  });
}

TEST_P(Extremes, TinyUnitsDoNotUnderflowInFloat32) {
  const Gaussians<float> members{1, {2e-16, 6e-16}, {1e-32F, 1e-32F}};
  const auto got = runtime.gradients_through(Cost("quadratic"), Rule::information, members.estimates(),
                                             std::vector<Index>(2));
  EXPECT_TRUE(matches<float>(got.grad_mean, {2e-16, 2e-16}));
}

TEST_P(Extremes, NearItsTargetAGradientHasTheErrorOfTheFusedMean) {
  const Gaussians<float> members{1, {-1, 0.3, 0.7001}, {1, 1, 1}};
  const auto got =
      runtime.gradients_through(Cost("quadratic"), Rule::average, members.estimates(), std::vector<Index>(3));
  const double scale_of_mean = 1 + std::sqrt(1 + 0.3 * 0.3 + 0.7001 * 0.7001);
  for (const float gradient : got.grad_mean)
    EXPECT_NEAR(gradient, 1e-4 / 9, kPromise<float> * scale_of_mean / 3);
}

TEST_P(Extremes, VagueHeadingsDoNotTurnPreciseOnes) {
  in_both_precisions([&]<class Real>(Real) {
    const Gaussians<Real> members{1, {3.14, -3.14, 0, 0, 0}, {1e-4F, 1e-4F, 1e6, 1e6, 1e6}};
    for (const Fusion& fusion :
         std::vector<Fusion>{Rule::information, Rule::intersection, {Rule::intersection, Weights::equal}}) {
      for (const double gate : {0.0, 0.99}) {
        const auto fused =
            runtime.fuse(fusion, members.estimates(), std::vector<Index>(5), {.angles = {0}, .gate = gate});
        EXPECT_NEAR(std::abs(fused.mean[0]), std::numbers::pi, 1e-6);
        EXPECT_EQ(fused.count[0], 5);
      }
    }
  });
}

TEST_P(Extremes, WassersteinTakesASingularTarget) {
  in_both_precisions([&]<class Real>(Real) {
    const Gaussians<Real> estimate{2, {1, 1}, {1, 0, 0, 1}};
    const Gaussians<Real> flat{2, {0, 0}, {0.5, 0.5, 0.5, 0.5}};
    const auto got = runtime.gradients(Cost("wasserstein"), estimate.estimates(), flat.targets());
    EXPECT_TRUE(matches<Real>(got.cost, {3}));
    EXPECT_TRUE(matches<Real>(got.grad_cov, {0.5, -0.5, -0.5, 0.5}));
    for (const auto& indefinite : {std::vector<Real>{1, 1.01F, 1.01F, 1}, {0, 1, 1, 4}}) {
      EXPECT_EQ(
          runtime.gradients<Real>(Cost("wasserstein"), estimate.estimates(), {.cov = indefinite}).status[0],
          Status::not_positive_definite);
    }
  });
}

TEST_P(Extremes, WassersteinAtASingularTargetIsTheLimitOfRegularOnes) {
  constexpr double kFloor = 1e-12;  // The cost moves with its root.
  for (const int dim : {2, 3, 6, 9, 34}) {
    Sampler sampler(dim, dim);
    const auto estimates = sampler.draw<double>(4);
    Gaussians<> singular{dim};
    for (const int rank : {1, dim / 2, dim - 1, dim + 3})
      singular.add(sampler.mean(), of_rank(rank, sampler));
    Gaussians<> regular = singular;
    for (int k = 0; k < 4 * dim; ++k) regular.cov[k * dim + k % dim] *= 1 + kFloor;
    const auto got = runtime.gradients(Cost("wasserstein"), estimates.estimates(), singular.targets());
    const auto near = reference.gradients(Cost("wasserstein"), estimates.estimates(), regular.targets());
    EXPECT_TRUE(agree(got, near, 10 * dim * std::sqrt(kFloor) / kPromise<double>)) << dim;
    EXPECT_TRUE(
        agree(got, reference.gradients(Cost("wasserstein"), estimates.estimates(), singular.targets()), 1e4))
        << dim;
  }
}

TEST_P(Extremes, TheRootOfADistanceHasAZeroGradientAtItsTarget) {
  in_both_precisions([&]<class Real>(Real) {
    const auto same = Sampler(1, 3).draw<Real>(20);
    for (const char* text : {"sqrt(wasserstein) + 1", "sqrt(kl) + 1", "dot(e, e)^0.5 + 1"}) {
      const auto got = runtime.gradients(compile(text), same.estimates(), same.targets());
      EXPECT_EQ(got.cost, std::vector<Real>(20, 1)) << text;
      EXPECT_EQ(got.grad_mean, std::vector<Real>(60)) << text;
      EXPECT_EQ(got.grad_cov, std::vector<Real>(180)) << text;
    }
  });
}

TEST_P(Extremes, SparseGroupNumbersWorkWhereNoResultHasARowForThem) {
  const auto members = Sampler(1, 2).draw<double>(4);
  const std::vector<Index> sparse{2'000'000'000, 7, 2'000'000'000, 7};
  const auto through = [&](const std::vector<Index>& group) {
    return runtime.gradients_through(Cost("nll"), Rule::intersection, members.estimates(), group);
  };
  EXPECT_TRUE(same_bits(through(sparse), through({1, 0, 1, 0})));
  expect_refusal([&] { return runtime.fuse(Rule::information, members.estimates(), sparse); },
                 "group holds 2000000000 for only 4 estimates");
}

FUSEGRAD_RUN_ON(Extremes, FUSEGRAD_ALL_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
