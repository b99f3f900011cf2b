/// Each way in which CUDA threads share work, on batches small enough for the sanitizers.
#include "tests/support/each_backend.hpp"
#include "tests/support/examples.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

constexpr double kCondition = 50;

class ExecutionPolicies : public EachBackend {
 protected:
  void expect_right(const std::string& name, const Operation& operation, const ExampleSizes& sizes) const {
    const Example example(operation, sizes, 1);
    const Numbers got = example.run(runtime, example.wrt());
    for (const auto& [result, want] : example.run(reference, example.wrt()))
      EXPECT_TRUE(agree<double>(got.at(result), want, kCondition))
          << name << " at d = " << sizes.d << ": " << result;
  }
};

TEST_P(ExecutionPolicies, ShareEveryOperationWithinAWarp) {
  for (const auto& [name, operation] : every_operation()) {
    if (operation.cost && !name.starts_with("cost of") && !name.ends_with("parts")) continue;
    const int dim = Example::suits(operation, 5) ? 5 : 3;
    expect_right(name, operation, {.d = dim, .items = 4, .others = 1});
  }
}

/// Enough items for whole warps and for one that is not.
TEST_P(ExecutionPolicies, TakeAnEstimateOrATrackEachAtTheFixedSizes) {
  const auto all = every_operation();
  for (const int dim : {3, 6}) {
    for (const char* name : {"cost of kl", "cost of wasserstein", "through of nll", "through of huber",
                             "through of disagreement", "fuse by mixture", "track"})
      expect_right(name, all.at(name), {.d = dim, .items = 40, .others = 5});
  }
}

TEST_P(ExecutionPolicies, ShareALargeEstimateWithinABlock) {
  const auto all = every_operation();
  for (const char* name : {"cost of kl", "cost of wasserstein", "through of nll", "update"})
    expect_right(name, all.at(name), {.d = 33, .items = 1, .others = 1});
}

/// The first gets a block, and the others a warp each.
TEST_P(ExecutionPolicies, ShareTheGateAndTheWeightsOfLargeAndSmallGroups) {
  Sampler sampler(1, 2);
  const std::vector<Index> group = sampler.groups({140, 0, 9, 1});
  auto members = sampler.draw<double>(150);
  for (const int outlier : {0, 70, 140}) members.mean[2 * outlier] += 1000;
  const auto through = [&](const Runtime& on) {
    return on.gradients_through(Cost("nll"), Fusion(Rule::intersection, Weights::det, 0.1),
                                members.estimates(), group, {}, {.gate = 0.999});
  };
  const auto got = through(runtime);
  EXPECT_THAT(got.status, testing::Contains(Status::gated));
  EXPECT_TRUE(agree(got, through(reference), kCondition));
}

FUSEGRAD_RUN_ON(ExecutionPolicies, FUSEGRAD_GPUS);

}  // namespace
}  // namespace fusegrad::test
