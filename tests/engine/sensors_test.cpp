#include <numbers>

#include "tests/support/each_backend.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

constexpr double kPi = std::numbers::pi;
using RealSensors = EachBackend;

TEST_P(RealSensors, WrapAnErrorIntoTheHalfOpenCircle) {
  in_both_precisions([&]<class Real>(Real) {
    const Gaussians<Real> estimates{2, {4, 4, 0, -kPi, 0, kPi, 0, 0.5 - 4 * kPi}, std::vector<Real>(16)};
    const auto got = runtime.gradients(Cost("quadratic"), estimates.estimates(), {}, {.angles = {1}});
    EXPECT_TRUE(matches<Real>(got.grad_mean, {4, 4 - 2 * kPi, 0, kPi, 0, kPi, 0, 0.5}));
  });
}

TEST_P(RealSensors, FuseAnglesAcrossTheSeamWithNoSayForBadMembers) {
  const Gaussians<> members{1, {kPi - 0.1, -kPi + 0.3, 0.1, 0.1, 0.1}, {1, 1, -1, -1, -1}};
  for (const RuleInfo& info : rules()) {
    const auto fused = runtime.fuse(info.rule, members.estimates(), std::vector<Index>(5), {.angles = {0}});
    EXPECT_TRUE(matches<double>(fused.mean, {-kPi + 0.1})) << info.name;
  }
}

TEST_P(RealSensors, KeepTheAxesAskedForWhateverIsInTheRest) {
  const Gaussians<> estimate{3, {1, kNan, 3}, {4, kNan, 1, kNan, -1, 0, 1, 0, 5}};
  const auto fused =
      runtime.fuse(Rule::average, estimate.estimates(), std::vector<Index>(1), {.axes = {2, 0}});
  EXPECT_EQ(fused.mean, (std::vector<double>{3, 1}));
  EXPECT_EQ(fused.cov, (std::vector<double>{5, 1, 1, 4}));
}

TEST_P(RealSensors, RaiseSmallVariancesButNotNegativeOnes) {
  const Gaussians<> estimates{1, {0, 0, 0}, {0, 2, -1}};
  const auto got = runtime.gradients(Cost("trace"), estimates.estimates(), {}, {.min_variance = 0.5});
  EXPECT_EQ(row(got.cost, 0, 2), (std::vector{0.5, 2.0}));
  EXPECT_EQ(got.status[2], Status::negative_variance);
}

TEST_P(RealSensors, GateAgainstATargetAtTheQuantile) {
  const Gaussians<> estimates{1, {3.91, 3.93}, {4, 4}};  // 1.96 σ is the 95% point.
  const auto gate = [&](const Targets<>& targets) {
    return runtime.gradients(Cost("quadratic"), estimates.estimates(), targets, {.gate = 0.95}).status;
  };
  EXPECT_EQ(gate({}), (std::vector{Status::ok, Status::gated}));
  EXPECT_EQ(gate({.cov = std::vector{1.0}}), (std::vector{Status::ok, Status::ok}));
}

TEST_P(RealSensors, GateTheWorstFirstAndLeaveTwo) {
  in_both_precisions([&]<class Real>(Real) {
    const Gaussians<Real> members{1, {0, 100, 0.2, -0.2, 30, 0, 50, 200}, std::vector<Real>(8, 1)};
    const auto fused = runtime.fuse(Rule::average, members.estimates(),
                                    std::vector<Index>{0, 0, 0, 0, 0, 1, 1, 1}, {.gate = 0.99});
    EXPECT_EQ(fused.count, (std::vector<Index>{3, 2}));
    EXPECT_TRUE(matches<Real>(fused.mean, {0, 25}));
    EXPECT_EQ(fused.member_status[1], Status::gated);
  });
}

TEST_P(RealSensors, GateAMemberThatHoldsAllTheInformationOnAnAxis) {
  Gaussians<> members{2};
  members.add({0.1, kNan}, {1, 0, 0, kInf});
  members.add({0, 20}, {1e-20, 0, 0, 1});
  members.add({0, 0}, {1, 0, 0, 1});
  members.add({0, 1}, {1, 0, 0, 1});
  const auto fused =
      runtime.fuse(Rule::information, members.estimates(), std::vector<Index>(4), {.gate = 0.99});
  EXPECT_EQ(fused.member_status, (std::vector{Status::ok, Status::gated, Status::ok, Status::ok}));
}

FUSEGRAD_RUN_ON(RealSensors, FUSEGRAD_ALL_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
