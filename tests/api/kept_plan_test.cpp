#include "fusegrad/kept_plan.hpp"

#include <cmath>
#include <vector>

#include "tests/api/workloads.hpp"
#include "tests/support/allocations.hpp"
#include "tests/support/each_backend.hpp"

namespace fusegrad::test {
namespace {

using bench::Order;
using testing::ElementsAre;

constexpr std::size_t kCapacity = 400;

class AKeptPlan : public testing::Test {
 protected:
  /// Runs one item, and then batches of any size and order up to the capacity.
  template <class Real>
  void check(const bench::Job& job, int dim, Precision precision) const {
    SCOPED_TRACE(job.name + " at d = " + std::to_string(dim));
    const auto workload = [&](std::size_t items, int group_size, Order order) {
      return bench::Workload(job,
                             {dim, items, job.name == "pairwise" ? 4 : group_size, precision, order, 1.5});
    };
    const bench::Workload first = workload(1, 1, Order::equal);
    const Plan plan(first.operation());
    KeptPlan<Real> kept(plan, runtime, kCapacity, first.wanted());
    kept.run(first.inputs<Real>());
    for (const auto& work :
         {workload(kCapacity, 5, Order::shuffled), workload(5, 5, Order::equal),
          workload(kCapacity, 1, Order::equal), workload(kCapacity, kCapacity, Order::equal),
          workload(77, 20, Order::ragged), first}) {
      const Inputs<Real> inputs = work.template inputs<Real>();
      const std::size_t before = allocations_so_far();
      const Outputs<Real>& found = kept.run(inputs);
      EXPECT_EQ(allocations_so_far() - before, 0)
          << work.size().items << " items in groups of " << work.size().group_size;
      expect_same_bits(found, plan.run(runtime, inputs, work.wanted()));
    }
  }

  const Runtime runtime{{.backend = "cpu", .threads = 1}};
  const std::vector<double> means{1, 3, 5, 7};
  const std::vector<double> ones{1, 1, 1, 1};
};

TEST_F(AKeptPlan, AllocatesNothingUpToItsCapacityAndGivesThePlansBits) {
  for (const bench::Job& job : bench::jobs()) {
    check<double>(job, 3, Precision::f64);
    if (job.suits(5) && job.name != "rotations") check<float>(job, 5, Precision::f32);
  }
}

TEST_F(AKeptPlan, GrowsForALargerBatchAndTakesAnEmptyOne) {
  KeptPlan<> fusion(Plan::fuse({.fusion = Rule::average}), runtime, 1);
  const std::vector<Index> group{0, 0, 2, 2};
  const auto first = [&](std::size_t count) -> Inputs<> {
    return {.mean = {std::span(means).first(count), 1},
            .cov = std::span(ones).first(count),
            .group = std::span(group).first(count)};
  };
  EXPECT_THAT(fusion.run(first(1)).fused_mean, ElementsAre(1));
  EXPECT_THAT(fusion.run(first(4)).fused_mean, ElementsAre(2, testing::IsNan(), 6));
  EXPECT_THAT(fusion.run(first(0)).fused_mean, ElementsAre());
  EXPECT_THAT(fusion.run(first(2)).fused_mean, ElementsAre(2));
}

TEST_F(AKeptPlan, FollowsAChangeOfFieldsAndOfWhatIsShared) {
  KeptPlan<> cost(Plan::cost({.cost = Cost("quadratic")}), runtime, 4, {.grad_target_mean = true});
  Inputs<> inputs{.mean = {means, 1}, .cov = ones, .target_mean = ones};
  EXPECT_THAT(cost.run(inputs).grad_target_mean, ElementsAre(0, -2, -4, -6));
  inputs.target_mean = 1;
  EXPECT_THAT(cost.run(inputs).grad_target_mean, ElementsAre(-12));
  const std::vector<Index> index{1, 1, 0, 0};
  inputs.target_mean = std::span(means).first(2);
  inputs.target_index = index;
  EXPECT_THAT(cost.run(inputs).grad_target_mean, ElementsAre(-10, 2));
  inputs = {.mean = {means, 2}, .cov = ones, .target_mean = std::span(ones).first(2)};
  EXPECT_THAT(cost.run(inputs).grad_target_mean, ElementsAre(-4, -8));
}

TEST_F(AKeptPlan, RefusesWhatAPlanRefusesAndGoesOn) {
  KeptPlan<> through(Plan::through({.cost = Cost("quadratic"), .fusion = Rule::information}), runtime, 4);
  std::vector<Index> group{0, 0, 1, 1};
  std::vector<Index> index{0, 1};
  const Inputs<> good{.mean = {means, 1},
                      .cov = ones,
                      .group = group,
                      .target_mean = std::span(ones).first(2),
                      .target_index = index};
  EXPECT_EQ(through.run(good).total_cost, 13);
  const auto refused = [&](const Inputs<>& inputs, const char* words) {
    expect_refusal([&] { through.run(inputs); }, words);
  };
  Inputs<> bad = good;
  bad.cov = std::span(ones).first(3);
  refused(bad, "cov has 3 values");
  EXPECT_EQ(through.run(good).total_cost, 13);
  index[1] = 2;
  refused(good, "target_index needs at least 3");
  index[1] = 1;
  group[0] = -1;
  refused(good, "group holds -1");
  group[0] = 0;
  EXPECT_EQ(through.run(good).total_cost, 13);
}

TEST_F(AKeptPlan, TakesGroupNumbersWithWideGapsAndRefusesRowsForThem) {
  std::vector<Index> group{0, 0, 1, 1};
  const Inputs<> inputs{.mean = {means, 1}, .cov = ones, .group = group};
  KeptPlan<> through(Plan::through({.cost = Cost("quadratic"), .fusion = Rule::information}), runtime, 4);
  KeptPlan<> fusion(Plan::fuse({.fusion = Rule::information}), runtime, 4);
  EXPECT_EQ(through.run(inputs).total_cost, 20);
  fusion.run(inputs);
  group[2] = group[3] = 2'000'000'000;
  const std::size_t before = allocations_so_far();
  EXPECT_EQ(through.run(inputs).total_cost, 20);
  EXPECT_EQ(allocations_so_far(), before);
  expect_refusal([&] { fusion.run(inputs); }, "number the groups from 0 without gaps");
}

TEST_F(AKeptPlan, RunsThePreprocessingBeforeItsOperation) {
  KeptPlan<> fusion(Plan::fuse({.fusion = Rule::information}), runtime, 4);
  const std::vector<Index> group(4);
  for (const double bias : {1.0, 2.0})
    EXPECT_THAT(fusion.run({.mean = {means, 1}, .cov = ones, .group = group, .bias = bias}).fused_mean,
                ElementsAre(4 - bias));
}

}  // namespace
}  // namespace fusegrad::test
