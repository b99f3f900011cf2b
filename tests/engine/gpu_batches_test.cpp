/// Above d = 32, a GPU's factors, inverses and products go to cuBLAS.
#include <cstdlib>

#include "tests/support/emulated.hpp"
#include "tests/support/examples.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

constexpr double kBatchCondition = 50;

/// The reference is too slow at these sizes, and has judged the cpu back end.
void expect_results_of_the_cpu(const Runtime& runtime, const std::string& name, const ExampleSizes& sizes) {
  const Example example(every_operation().at(name), sizes, 1);
  in_both_precisions([&]<class Real>(Real) {
    const Precision precision = std::is_same_v<Real, float> ? Precision::f32 : Precision::f64;
    const Numbers got = example.run(runtime, example.wrt(), precision);
    for (const auto& [result, want] : example.run(Runtime({.backend = "cpu"}), example.wrt(), precision))
      EXPECT_TRUE(agree<Real>(got.at(result), want, kBatchCondition)) << name << ": " << result;
  });
}

using GpuBatches = EachBackend;

TEST_P(GpuBatches, FactoriseInUnequalBlocks) {
  for (const char* name : {"cost of kl", "cost of wasserstein", "through of disagreement", "update"})
    expect_results_of_the_cpu(runtime, name, {.d = 97, .k = 65, .items = 3, .others = 1});
}

/// A batch on the emulator has 64 items.
TEST_P(GpuBatches, TakeMoreItemsThanOneHolds) {
  for (const char* name : {"cost of nll", "through of nll"})
    expect_results_of_the_cpu(runtime, name, {.d = 33, .items = 70, .others = 2});
}

TEST_P(GpuBatches, GiveEachBadEstimateItsStatus) {
  constexpr int kDim = 34;
  auto members = Sampler(1, kDim).draw<double>(9);
  const auto cov = [&](int member, int i, int j) -> double& {
    return members.cov[(member * kDim + i) * kDim + j];
  };
  members.mean[1 * kDim + 33] = kNan;
  cov(2, 3, 33) = kInf;
  cov(3, 33, 33) = -1;
  cov(4, 0, 33) += 0.5;
  cov(5, 33, 0) = cov(5, 0, 33) = 100;
  cov(6, 32, 32) = kInf;
  cov(6, 32, 1) = members.mean[6 * kDim + 32] = kNan;
  cov(7, 5, 5) = kNan;
  using enum Status;
  const auto costs = runtime.gradients(Cost("kl"), members.estimates());
  EXPECT_THAT(costs.status, testing::ElementsAre(ok, not_finite, not_finite, negative_variance, asymmetric,
                                                 not_positive_definite, not_finite, not_finite, ok));
  EXPECT_TRUE(agree(costs, reference.gradients(Cost("kl"), members.estimates()), kBatchCondition));

  const auto through = [&](const Runtime& on) {
    return on.gradients_through(Cost("nll"), Rule::information, members.estimates(),
                                std::vector<Index>{0, 0, 0, 1, 1, 0, 0, 0, 2});
  };
  const auto got = through(runtime);
  EXPECT_EQ(got.status[6], ok) << "an unmeasured axis is no fault of a member";
  EXPECT_TRUE(agree(got, through(reference), kBatchCondition));
}

TEST_P(GpuBatches, LeaveTheHardDistancesToCrews) {
  constexpr int kDim = 33;
  Sampler sampler(1, kDim);
  const auto estimates = sampler.draw<double>(5);
  auto targets = sampler.draw<double>(5);
  const auto scale_axis = [&](int target, int axis, double factor) {
    for (int j = 0; j < kDim; ++j) {
      targets.cov[(target * kDim + axis) * kDim + j] *= factor;
      targets.cov[(target * kDim + j) * kDim + axis] *= factor;
    }
  };
  scale_axis(1, 4, 0);
  scale_axis(2, 7, 100);
  for (int axis = 0; axis < kDim; ++axis) scale_axis(3, axis, 0);
  const auto distances = [&](const Runtime& on) {
    return on.gradients(Cost("wasserstein"), estimates.estimates(), targets.targets());
  };
  const auto got = distances(runtime);
  EXPECT_THAT(got.status, testing::Each(Status::ok));
  EXPECT_TRUE(agree(got, distances(Runtime({.backend = "cpu"})), kBatchCondition));
}

FUSEGRAD_RUN_ON(GpuBatches, FUSEGRAD_GPUS);

using Cublas = Emulated;

TEST_P(Cublas, TakesEveryCostAndRuleThatFactorisesAboveDimension32) {
  for (const auto& [name, operation] : every_operation()) {
    if ((!operation.cost && !operation.fusion) || !Example::suits(operation, 33)) continue;
    const bool inverts = operation.fusion && operation.fusion->info().inverts_members;
    const bool factorises =
        operation.cost && !name.ends_with("linear") && !name.ends_with("trace") && !name.ends_with("chance");
    for (const int dim : {32, 33}) {
      gpu->library_calls = 0;
      static_cast<void>(Example(operation, {.d = dim, .items = 2, .others = 1}, 1).run(runtime, {}));
      EXPECT_EQ(gpu->library_calls > 0, dim > 32 && (inverts || factorises)) << name << " at d = " << dim;
    }
  }
}

TEST_P(Cublas, CanBeDoneWithout) {
  setenv("FUSEGRAD_CUBLAS", "0", 1);
  const Runtime without(options);
  for (const char* name : {"cost of kl", "cost of wasserstein", "through of nll", "update"})
    expect_results_of_the_cpu(without, name, {.d = 33, .items = 2, .others = 1});
  unsetenv("FUSEGRAD_CUBLAS");
  EXPECT_EQ(gpu->library_calls, 0);
}

FUSEGRAD_RUN_ON(Cublas, "emulated_gpu");

}  // namespace
}  // namespace fusegrad::test
