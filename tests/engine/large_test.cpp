/// The sizes above those of the accuracy tests.
#include <cmath>

#include "tests/support/each_backend.hpp"
#include "tests/support/hard_inputs.hpp"

namespace fusegrad::test {
namespace {

using Large = EachBackend;

/// Sᵢⱼ = variance × ½^|i − j|, whose inverse is tridiagonal, and whose κ is below 9.
Values chain(int dim, double variance) {
  Values cov;
  for (int k = 0; k < dim * dim; ++k) cov.push_back(std::ldexp(variance, -std::abs(k / dim - k % dim)));
  return cov;
}

TEST_P(Large, GivesKnownAnswersAtTheLimit) {
  constexpr int kDim = kMaxDim;
  constexpr double kBound = 9 * kPromise<double>;
  Gaussians<> members{kDim};
  members.add(Values(kDim, 1), chain(kDim, 2));
  members.add(Values(kDim, 4), chain(kDim, 4));
  members.add(Values(kDim, 0), Values(kDim * kDim, 1));

  const auto fused = runtime.fuse(Rule::information, members.estimates(), std::vector<Index>(3));
  EXPECT_EQ(fused.member_status[2], Status::not_positive_definite);
  EXPECT_LE(distance(Values(kDim, 2), false, fused.mean, Values(kDim, 2)), kBound);
  EXPECT_LE(distance(Values(kDim, 1), true, fused.cov, chain(kDim, 4.0 / 3)), kBound);

  const Gaussians<> first{kDim, Values(kDim), chain(kDim, 2)};
  const auto kl = runtime.gradients(Cost("kl"), first.estimates(), {.cov = chain(kDim, 1)});
  EXPECT_NEAR(kl.cost[0], kDim * (1 - std::log(2)) / 2, kBound * kl.cost[0]);
  EXPECT_NEAR(kl.grad_cov[1], -1.0 / 6, kBound);
  EXPECT_NEAR(kl.grad_cov[2], 0, kBound);
}

TEST_P(Large, GivesAKnownWassersteinDistanceOnBothSidesOfTheLastSizeWithLanes) {
  for (const int dim : {128, 129}) {
    const Gaussians<> first{dim, Values(dim), chain(dim, 1)};
    const auto found = runtime.gradients(Cost("wasserstein"), first.estimates(), {.cov = chain(dim, 4)});
    EXPECT_NEAR(found.cost[0], dim, 9 * kPromise<double> * dim);
    EXPECT_NEAR(found.grad_cov[0], -1, 9 * kPromise<double>);
    EXPECT_NEAR(found.grad_cov[1], 0, 9 * kPromise<double>);
  }
}

TEST_P(Large, AgreesWithTheReferenceOnUnmeasuredAxesAnglesAndGates) {
  constexpr int kDim = 40;
  auto members = Sampler(1, kDim).draw<double>(5, 3);
  members.cov[0] = kInf;
  members.mean[3 * kDim + 7] = 1000;
  const auto fuse = [&](const Runtime& on) {
    return on.fuse(Rule::information, members.estimates(), std::vector<Index>(5),
                   {.angles = {39}, .gate = 1 - 1e-12});
  };
  const auto got = fuse(runtime);
  const auto want = fuse(reference);
  EXPECT_EQ(got.member_status[3], Status::gated);
  EXPECT_EQ(got.member_status, want.member_status);
  EXPECT_LE(distance(Values(kDim, 1), false, got.mean, want.mean), 10 * kPromise<double>);
}

TEST_P(Large, RefusesOptimalWeights) {
  const auto members = Sampler(1, 33).draw<double>(1);
  EXPECT_THROW(
      static_cast<void>(runtime.fuse(Rule::intersection, members.estimates(), std::vector<Index>(1))),
      std::invalid_argument);
}

FUSEGRAD_RUN_ON(Large, FUSEGRAD_FAST_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
