/// A GPU takes groups of up to 32 from their members to their gradients in one launch.
#include <algorithm>
#include <numbers>
#include <numeric>

#include "tests/support/each_backend.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

constexpr double kWorstCondition = 50;

class WarpTrips : public EachBackend {
 protected:
  /// Sizes on both sides of a warp's, in an order that puts long groups across the warps' windows.
  const std::vector<int> sizes{3, 32, 0, 1, 31, 33, 2, 8, 8, 17, 70, 5, 16, 1, 30};
  const int count = std::reduce(sizes.begin(), sizes.end());

  template <class Real>
  void expect_right(const Cost& cost, const Fusion& fusion, const Gaussians<Real>& members,
                    const std::vector<Index>& group, const Sensors& sensors = {}) const {
    const auto through = [&](const Runtime& on) {
      return on.gradients_through(cost, fusion, members.estimates(), group, {}, sensors);
    };
    EXPECT_TRUE(agree(through(runtime), through(reference), kWorstCondition))
        << cost.info().name << " through " << fusion.info().name << " at d = " << members.dim;
  }
};

TEST_P(WarpTrips, TakeRaggedGroupsByEveryRuleWithFixedWeights) {
  for (const int dim : {2, 3, 4, 6}) {
    in_both_precisions([&]<class Real>(Real) {
      Sampler sampler(dim, dim);
      const std::vector<Index> group = sampler.groups(sizes);
      Gaussians<Real> members = sampler.draw<Real>(count);
      for (const int bad : {0, 40, 41, count - 1}) members.mean[bad * dim] = kNan;
      members.cov[50 * dim * dim] = -1;
      for (const Fusion& fusion : {Fusion(Rule::information), Fusion(Rule::intersection, Weights::equal),
                                   Fusion(Rule::average), Fusion(Rule::mixture)})
        expect_right(Cost("nll"), fusion, members, group);
      expect_right(Cost("trace"), Rule::sample, members, group);
      expect_right(Cost("disagreement"), Rule::information, members, group);
    });
  }
}

TEST_P(WarpTrips, TakeEveryCost) {
  Sampler sampler(1, 3);
  const std::vector<Index> group = sampler.groups({3, 9, 1});
  const Gaussians<> members = sampler.draw<double>(13);
  const Gaussians<> targets = sampler.draw<double>(3);
  for (const CostInfo& info : costs()) {
    if (info.of_group) continue;
    const auto through = [&](const Runtime& on) {
      return on.gradients_through(Cost(info.name), Rule::information, members.estimates(), group,
                                  targets.targets());
    };
    EXPECT_TRUE(agree(through(runtime), through(reference), kWorstCondition)) << info.name;
  }
}

TEST_P(WarpTrips, PutAnglesOnOneTurnAndPassOverUnmeasuredAxes) {
  Sampler sampler(1, 3);
  const std::vector<Index> group = sampler.groups({3, 32, 1, 9});
  Gaussians<> members = sampler.draw<double>(45);
  for (int k = 0; k < 45; ++k)
    members.mean[3 * k + 1] = 3 + members.mean[3 * k + 1] / 4 + 2 * std::numbers::pi * (k % 3 - 1);
  expect_right(Cost("nll"), Rule::mixture, members, group, {.angles = {1}});
  for (int k = 0; k < 45; k += 4) {
    members.mean[3 * k + k % 3] = kNan;
    members.cov[9 * k + 4 * (k % 3)] = kInf;
  }
  expect_right(Cost("nll"), Rule::information, members, group, {.angles = {1}});
}

TEST_P(WarpTrips, GiveAGroupTheSameBitsWhereverItLies) {
  Sampler sampler(1, 3);
  const Gaussians<> own = sampler.draw<double>(13);
  const auto alone =
      runtime.gradients_through(Cost("nll"), Rule::information, own.estimates(), std::vector<Index>(13));
  for (const int before : {1, 19, 25, 40}) {
    Gaussians<> members = sampler.draw<double>(before);
    for (int k = 0; k < 13; ++k) members.add_from(own, k);
    std::vector<Index> group(before);
    group.resize(before + 13, 1);
    const auto got = runtime.gradients_through(Cost("nll"), Rule::information, members.estimates(), group);
    EXPECT_TRUE(std::equal(alone.grad_cov.rbegin(), alone.grad_cov.rend(), got.grad_cov.rbegin())) << before;
  }
}

FUSEGRAD_RUN_ON(WarpTrips, FUSEGRAD_GPUS);

}  // namespace
}  // namespace fusegrad::test
