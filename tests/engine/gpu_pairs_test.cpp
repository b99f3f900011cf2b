/// A GPU sums the gradients of pairs in the launch that finds them.
#include <numbers>

#include "tests/support/each_backend.hpp"
#include "tests/support/examples.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

class GpuPairs : public EachBackend {
 protected:
  template <class Real = double>
  void expect_right(const Example& example, const std::vector<std::string>& wanted) const {
    const Precision precision = std::is_same_v<Real, float> ? Precision::f32 : Precision::f64;
    const Numbers got = example.run(runtime, wanted, precision);
    for (const auto& [result, want] : example.run(Runtime({.backend = "cpu"}), wanted, precision))
      EXPECT_TRUE(agree<Real>(got.at(result), want, 50))
          << example.operation.cost.value_or(Cost("kl")).info().name << ": " << result;
  }

  const std::vector<std::string> both_sides{"mean", "cov", "target_mean", "target_cov"};
};

TEST_P(GpuPairs, TakeEveryCostAtEachFixedSize) {
  for (const CostInfo& info : costs()) {
    for (const int dim : {2, 3, 4, 6}) {
      if (info.of_group) continue;
      const Example example({"pairwise", Cost(info.name)}, {.d = dim, .items = 5, .others = 37}, dim);
      in_both_precisions([&]<class Real>(Real) { expect_right<Real>(example, both_sides); });
    }
  }
}

TEST_P(GpuPairs, CutLongRowsAndColumnsIntoPieces) {
  for (const auto& [items, others] : {std::pair{2, 4100}, {4100, 2}})
    expect_right(Example({"pairwise", Cost("nll")}, {.d = 2, .items = items, .others = others}, 1),
                 both_sides);
}

TEST_P(GpuPairs, WrapHalfATurnInTheSameWayOnBothSides) {
  Example example({.name = "pairwise", .cost = Cost("nll"), .sensors = {.angles = {0}, .gate = 0.999}},
                  {.d = 2}, 1);
  example.inputs["mean"][0] = std::numbers::pi;
  example.inputs["target_mean"][0] = 0;
  example.inputs["cov"][0] = 100;
  expect_right(example, both_sides);
}

/// The gradient at T has T⁻¹ on both sides, so only it overflows.
TEST_P(GpuPairs, LeaveAPairWithAFaultAtItsTargetOutOfBothSums) {
  Example example({"pairwise", Cost("kl")}, {.items = 4, .others = 3}, 1);
  for (int k = 0; k < 9; ++k) example.inputs["target_cov"][9 + k] *= 1e-200;
  const auto bad = static_cast<double>(Status::not_finite);
  EXPECT_THAT(example.run(runtime, {"mean", "cov"}).at("status"), testing::Each(0));
  EXPECT_THAT(example.run(runtime, both_sides).at("status"), testing::Contains(bad).Times(4));
  expect_right(example, both_sides);
  example.operation.cost = Cost("quadratic");
  EXPECT_THAT(example.run(runtime, both_sides).at("status"), testing::Contains(bad).Times(4));
  expect_right(example, both_sides);
}

FUSEGRAD_RUN_ON(GpuPairs, FUSEGRAD_GPUS);

}  // namespace
}  // namespace fusegrad::test
