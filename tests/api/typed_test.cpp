/// The calls that take their arrays by field.
#include <cmath>
#include <numbers>
#include <set>

#include "engine/api/field_lists.hpp"
#include "fusegrad/fusegrad.hpp"
#include "tests/api/support.hpp"

namespace fusegrad::test {
namespace {

class TypedCalls : public OnTheCpu {
 protected:
  const Values ones = Values(4, 1);
  const Values with_a_bad_row{1, 3, NAN, 7};
  const Indices two_groups{1, 0, 0, 1};
};

TEST_F(TypedCalls, HaveAFieldForEachPortOfEachOperation) {
  for (const std::string_view operation : operations()) {
    for (const PortInfo& port : ports_of(operation)) {
      const bool is_output = port.role >= PortRole::output;
      const auto has = [](const auto& names, const std::string& name) {
        return std::ranges::count(names, name) == 1;
      };
      const std::string name(port.name);
      if (port.role != PortRole::setting) {
        EXPECT_TRUE(is_output ? has(engine::kResultNames, name) : has(engine::kInputNames, name)) << name;
      }
      if (!port.differentiable) continue;
      EXPECT_TRUE(is_output ? has(engine::kInputNames, "grad_" + name)
                            : has(engine::kResultNames, "grad_" + name))
          << name;
    }
  }
}

TEST_F(TypedCalls, HaveAConstantForEachBuiltInName) {
  std::set<std::string_view> named;
  for (const char* name :
       {cost::kLinear, cost::kQuadratic, cost::kExpectedQuadratic, cost::kNll, cost::kStudentT, cost::kHuber,
        cost::kKl, cost::kReverseKl, cost::kBhattacharyya, cost::kHellinger, cost::kWasserstein,
        cost::kChance, cost::kLogdet, cost::kTrace, cost::kDisagreement})
    named.insert(Cost(name).info().name);
  EXPECT_EQ(named.size(), costs().size());
  for (const char* model :
       {motion::kRandomWalk, motion::kConstantVelocity, motion::kConstantAcceleration, motion::kConstantTurn})
    EXPECT_NO_THROW(Plan::track({.names = {"x", "y"}, .motion = {model}})) << model;
}

TEST_F(TypedCalls, TrackAndGiveTheGradientsThatAreWanted) {
  const Values means{0, 3};
  const Values times{0, 2};
  const Inputs<> inputs{.mean = {means, 1},
                        .cov = std::span(ones).first(2),
                        .group = std::span(two_groups).subspan(1, 2),
                        .time = times,
                        .process_noise = 0.5};
  const Operation walk{.motion = {motion::kRandomWalk}};
  const auto found =
      runtime.track(walk, inputs, {.grad_process_noise = true, .innovation = true, .doubt = true});
  EXPECT_THAT(found.new_mean, is_near({0, 2}));
  EXPECT_NEAR(found.total_cost, (3 + std::log(6 * std::numbers::pi)) / 2, 1e-12);
  EXPECT_THAT(found.grad_process_noise, is_near({1.0 / 3 - 1}));
  EXPECT_THAT(found.grad_mean, ElementsAre());
  EXPECT_EQ(sender_fits(inputs, found).at(0).count, 1);

  const auto states = Plan::track(walk).resample(runtime, inputs, 1);
  EXPECT_THAT(states.time, is_near({0, 1, 2}));
  EXPECT_THAT(states.new_cov, is_near({1, 1.5, 2.0 / 3}));
  EXPECT_EQ(states.new_cov.width, 1);
}

TEST_F(TypedCalls, ConvertPredictAndInvertAndFeedEachOther) {
  const Values sighting{2, std::numbers::pi / 2};
  const Values noise{1, 0, 0, 1};
  const Values pose{10, 0, 0};
  const auto common = runtime.to_common({.names = {"range", "bearing"}},
                                        {.mean = {sighting, 2}, .cov = noise, .pose = {pose, 3}});
  EXPECT_THAT(common.new_mean, is_near({10, 2}));
  const auto later = runtime.predict(
      {.motion = {motion::kRandomWalk}},
      {.mean = common.new_mean, .cov = common.new_cov, .time = 0, .process_noise = 2, .at = 2});
  EXPECT_THAT(later.new_cov, is_near({8, 0, 0, 5}));
  EXPECT_THAT(runtime.invert({}, {.mean = later.new_mean, .cov = later.new_cov}).new_mean,
              is_near({1.25, 0.4}));
}

TEST_F(TypedCalls, TotalTheCostsOfTheItemsThatWereUsedAndOfEachGroupOnce) {
  const Cost half_square(cost::kQuadratic);
  const Inputs<> each{.mean = {with_a_bad_row, 1}, .cov = ones};
  Inputs<> grouped = each;
  grouped.group = two_groups;
  EXPECT_EQ(Plan::cost({.cost = half_square}).run(runtime, each).total_cost, 29.5);
  EXPECT_EQ(Plan::through({.cost = half_square, .fusion = Rule::average}).run(runtime, grouped).total_cost,
            12.5);

  const Estimates<> estimates{1, with_a_bad_row, ones};
  Gradients<> found = runtime.gradients(half_square, estimates);
  EXPECT_EQ(found.total_cost, 29.5);
  runtime.gradients_through_into<double>(Rule::average, estimates, {two_groups},
                                         {half_square, {}, found.spans()});
  EXPECT_EQ(found.total_cost, 12.5);
  EXPECT_EQ(runtime.gradients_through(half_square, Rule::average, estimates, two_groups).total_cost, 12.5);
  const Estimates<> one{1, std::span(ones).first(1), std::span(ones).first(1)};
  EXPECT_EQ(runtime.pairwise(half_square, estimates, one).total_cost, 20);
  EXPECT_NEAR(runtime.update(estimates, one).total_cost, 10 + 1.5 * std::log(4 * std::numbers::pi), 1e-12);
}

TEST_F(TypedCalls, TotalSortedGroupsOfAnySizes) {
  const Indices group{0, 0, 0, 1, 1, 1, 2, 4, 4, 4, 4, 5, 5, 6, 6, 6, 7};
  Values mean(group.begin(), group.end());
  mean[3] = mean[11] = mean[12] = NAN;  // The first of group 1, and all of group 5
  const Values cov(group.size(), 1);
  KeptPlan<> plan(Plan::through({.cost = Cost(cost::kQuadratic), .fusion = Rule::average}), runtime, 32);
  for (int run = 0; run < 2; ++run)
    EXPECT_EQ(plan.run({.mean = {mean, 1}, .cov = cov, .group = group}).total_cost,
              (1 + 4 + 16 + 36 + 49) / 2.0);
}

TEST_F(TypedCalls, DoNotTrustAPromiseThatGroupsOnTheHostAreSorted) {
  const Cost half_square(cost::kQuadratic);
  const Inputs<> grouped{.mean = {with_a_bad_row, 1}, .cov = ones, .group = two_groups};
  KeptPlan<> plan(Plan::through({.cost = half_square, .fusion = Rule::average, .sorted = true}), runtime, 4);
  for (int run = 0; run < 2; ++run) EXPECT_EQ(plan.run(grouped).total_cost, 12.5);

  const Estimates<> estimates{1, with_a_bad_row, ones};
  Gradients<> found = runtime.gradients(half_square, estimates);
  runtime.gradients_through_into<double>(Rule::average, estimates, {.group = two_groups, .sorted = true},
                                         {half_square, {}, found.spans()});
  EXPECT_EQ(found.total_cost, 12.5);
}

TEST_F(TypedCalls, PullBackALossOfTheCallersOwnInFloat32) {
  const Values means{1, 3};
  const std::vector<float> variances{1, 3};
  const std::vector<float> at_fused{4};
  const auto found =
      Plan::fuse({.fusion = Rule::information})
          .run<float>(
              runtime,
              {.mean = {means, 1}, .cov = variances, .group = Indices(2), .grad_fused_mean = at_fused},
              {.grad_mean = true});
  EXPECT_THAT(found.grad_mean, ElementsAre(testing::FloatEq(3), testing::FloatEq(1)));
}

TEST_F(TypedCalls, AssociateAndCalibrate) {
  Log log;
  for (int object = 0; object < 200; ++object) {
    for (const Index sender : {0, 1})
      log.add({.mean = {100.0 * object + normal(0.1) + 0.2 * sender},
               .variance = 0.01,
               .sender = sender,
               .group = object});
  }
  Inputs<> seen{.mean = {log.mean, 1}, .cov = log.cov, .sender = log.sender};
  const Association found = associate(runtime, {}, seen, 1 - 1e-9);
  EXPECT_EQ(found.group, log.group);

  seen.group = found.group;
  const Calibration fit = calibrate(runtime, {}, seen, {.learn = {learn::kBias}, .anchor = 0});
  EXPECT_NEAR(fit.bias().values.at(1), 0.2, 3 * fit.bias().errors.at(1));
  EXPECT_THAT(fit.mount().values, ElementsAre());
  const auto disagreement = Plan::through({.cost = Cost(cost::kDisagreement), .fusion = Rule::information});
  EXPECT_NEAR(disagreement.run(runtime, fit.applied_to(seen)).total_cost, fit.cost,
              1e-9 * std::abs(fit.cost));
}

TEST_F(TypedCalls, RefuseAFieldThatTheOperationLacksAndItemsThatAreNotWhole) {
  const Plan invert = Plan::invert();
  const auto refused = [&](const Inputs<>& inputs, const Wanted& wanted, const char* words) {
    expect_refusal([&] { static_cast<void>(invert.run(runtime, inputs, wanted)); }, words);
  };
  refused({.mean = {ones, 1}, .cov = ones, .offset = ones}, {}, "invert has no port named 'offset'");
  refused({.mean = {ones, 3}, .cov = ones}, {}, "mean has 4 values, which do not make whole items of 3");
  refused({.mean = ones, .cov = ones}, {}, "give that of mean");
  refused({.cov = ones}, {}, "invert needs mean");
  refused({.mean = {ones, 1}, .cov = ones}, {.grad_noise = true}, "no gradient with respect to 'noise'");
}

}  // namespace
}  // namespace fusegrad::test
