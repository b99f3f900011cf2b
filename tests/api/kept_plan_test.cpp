#include "fusegrad/kept_plan.hpp"

#include <cmath>
#include <map>
#include <numbers>
#include <numeric>
#include <string>
#include <utility>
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
          workload(77, 20, Order::ragged), workload(128, 128, Order::equal), first}) {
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

/// Each group's cost counts once, if one of its members was used.
double total_by_hand(const Outputs<>& found, const Inputs<>& inputs) {
  const auto* group = static_cast<const Index*>(inputs.group.data());
  std::map<Index, double> of_group;
  for (std::size_t member = 0; member < found.cost.size(); ++member) {
    if (found.status[member] == Status::ok) of_group[group[member]] = found.cost[member];
  }
  double total = 0;
  for (const auto& [number, cost] : of_group) total += cost;
  return total;
}

TEST_F(AKeptPlan, TotalsTheCostsOfALargeBatch) {
  for (const bench::Job& job : bench::jobs()) {
    if (!job.operation.fusion || !job.operation.cost) continue;
    for (const auto& [items, group_size] : {std::pair(2000, 8), {2000, 125}, {17'000, 8}}) {
      for (const Order order : {Order::ragged, Order::shuffled}) {
        SCOPED_TRACE(job.name + " in groups of " + std::to_string(group_size));
        const bench::Workload work(job, {3, std::size_t{1} * items, group_size, Precision::f64, order, 1.5});
        const Inputs<> inputs = work.inputs<double>();
        Operation tripled = work.operation();
        tripled.cost = scaled(tripled.cost.value_or(Cost("nll")), 3);
        for (const Operation& operation : {work.operation(), tripled}) {
          KeptPlan<> kept(Plan(operation), runtime, items, work.wanted());
          const Outputs<>& found = kept.run(inputs);
          EXPECT_EQ(found.total_cost, total_by_hand(found, inputs));
        }
      }
    }
  }
}

TEST_F(AKeptPlan, LeavesOutOfALargeTotalAGroupWhoseGradientsOverflow) {
  std::vector<double> mean(2000, 1);
  std::vector<double> cov(mean.size(), 1);
  std::vector<Index> group(mean.size());
  std::iota(group.begin(), group.end(), 0);
  const Inputs<> inputs{.mean = {mean, 1}, .cov = cov, .group = group};
  KeptPlan<> kept(Plan::through({.cost = Cost("nll"), .fusion = Rule::information}), runtime, mean.size(),
                  {.grad_cov = true});
  const double each = (1 + std::log(2 * std::numbers::pi)) / 2;
  EXPECT_NEAR(kept.run(inputs).total_cost, 2000 * each, 1e-9);
  cov[7] = 1e-200;
  EXPECT_NEAR(kept.run(inputs).total_cost, 1999 * each, 1e-9);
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
