#include "fusegrad/plan.hpp"

#include <cmath>
#include <numbers>
#include <string>
#include <thread>

#include "fusegrad/state_space.hpp"
#include "tests/api/support.hpp"

namespace fusegrad::test {
namespace {

using Names = std::vector<std::string>;

class APlan : public OnTheCpu {
 protected:
  Log sightings(Index count) {
    Log log;
    for (Index k = 0; k < count; ++k) log.add({{uniform(5, 9), uniform(-1, 1)}, uniform(0.1, 1), 0, k % 7});
    return log;
  }

  static ArrayViews grouped(const Log& log) { return log.with({{"group", log.group}}); }

  const Operation fuse{.name = "fuse", .fusion = Rule::information};
  /// This operation has a step before it and a compiled model, which all runs of its plan share.
  const Operation through{.name = "through",
                          .cost = Cost("nll"),
                          .fusion = Rule::information,
                          .names = {"range", "bearing"},
                          .correct = {.models = {"range = range / cos(bearing)"}}};
};

TEST_F(APlan, RunsOnBatchesOfAnySizeAndDimension) {
  const Plan plan(fuse);
  EXPECT_THAT(plan.run(runtime, grouped(Log({{{1, 2}, 1}, {{6, 7}, 4}}))).get<double>("fused_mean"),
              is_near({2, 3}));
  EXPECT_THAT(plan.run(runtime, grouped(Log({{{1}, 1}, {{3}, 1}, {{9}, 1, 0, 1}}))).get<double>("fused_mean"),
              is_near({2, 9}));
}

TEST_F(APlan, GivesTheBitsOfApplyOnEveryRunFromSeveralThreads) {
  std::vector<Log> logs;
  std::vector<Results> expected;
  for (const Index count : {7, 40, 300, 2000}) {
    expected.push_back(runtime.apply(through, grouped(logs.emplace_back(sightings(count))), {"mean", "cov"}));
    ASSERT_THAT(expected.back().get<Status>("status"), testing::Each(Status::ok));
  }
  const Plan plan(through);
  std::vector<std::jthread> threads(4);
  for (std::size_t first = 0; first < threads.size(); ++first) {
    threads[first] = std::jthread([&, first] {
      for (std::size_t run = first; run < first + 20; ++run) {
        const std::size_t k = run % logs.size();
        EXPECT_TRUE(plan.run(runtime, grouped(logs[k]), {"mean", "cov"}).by_name == expected[k].by_name);
      }
    });
  }
}

TEST_F(APlan, RunsWithAndWithoutTheInputsOfAStep) {
  const Plan plan(fuse);
  const Log log({{{1}, 1}, {{3}, 1}});
  const Values bias{5};
  EXPECT_THAT(plan.run(runtime, log.with({{"group", log.group}, {"bias", bias}})).get<double>("fused_mean"),
              is_near({-3}));
  EXPECT_THAT(plan.run(runtime, grouped(log)).get<double>("fused_mean"), is_near({2}));
}

TEST_F(APlan, KnowsTheShapeAndTypeOfEachResult) {
  const Log log = sightings(10);
  const std::vector<float> cov(log.cov.begin(), log.cov.end());
  ArrayViews inputs = grouped(log);
  inputs["cov"] = cov;
  const auto has = [](const char* name, VarType type, const std::vector<std::size_t>& shape) {
    return testing::Pair(name, testing::AllOf(testing::Field(&VarMeta::precision, type),
                                              testing::Field(&VarMeta::shape, shape)));
  };
  EXPECT_THAT(
      Plan(fuse).shapes(inputs, {"agreement"}),
      ElementsAre(has("agreement", VarType::f64, {7}), has("count", VarType::index, {7}),
                  has("fused_cov", VarType::f32, {7, 2, 2}), has("fused_mean", VarType::f64, {7, 2}),
                  has("fused_status", VarType::status, {7}), has("member_status", VarType::status, {10})));
  EXPECT_THAT(Plan(through).shapes(inputs, {"cov"}),
              ElementsAre(has("cost", VarType::f32, {10}), has("grad_cov", VarType::f32, {10, 2, 2}),
                          has("status", VarType::status, {10})));
}

TEST_F(APlan, ACopyWithMoreGroupsLeavesTheOriginalAlone) {
  const Plan plan(fuse);
  const Log log({{{1}, 1}, {{3}, 1}});
  EXPECT_THAT(plan.with_groups({.count = 3}).run(runtime, grouped(log)).get<Index>("count"),
              ElementsAre(2, 0, 0));
  EXPECT_THAT(plan.run(runtime, grouped(log)).get<Index>("count"), ElementsAre(2));
}

TEST_F(APlan, SeveralCostsRunTogetherIntoTheCallersMemory) {
  const Log log({{{3, 4}, 2}, {{0, 2}, 5}});
  const Plan quadratic({.name = "cost", .cost = Cost("quadratic")});
  const Plan trace({.name = "cost", .cost = Cost("trace")});
  Values squares(2);
  Values traces(2);
  std::vector<Status> status(2);
  std::vector<Status> trace_status(2);
  const std::vector<Plan::Run> runs{{&quadratic, log.with({{"cost", squares}, {"status", status}})},
                                    {&trace, log.with({{"cost", traces}, {"status", trace_status}})}};
  Plan::run_together(runtime, runs);
  EXPECT_THAT(squares, is_near({12.5, 2}));
  EXPECT_THAT(traces, is_near({4, 10}));
}

TEST_F(APlan, RefusesBadSettingsBeforeItSeesAnArray) {
  const auto refuses = [](const Operation& operation, const char* words) {
    expect_refusal([&] { return Plan(operation); }, words);
  };
  refuses({.name = "melt"}, "melt");
  refuses({.name = "fuse"}, "needs a rule");
  refuses({.name = "cost"}, "needs a cost");
  refuses({.name = "fuse", .fusion = Rule::average, .sensors = {.gate = 2}}, "gate");
  refuses({.name = "to_common", .names = {"x", "x"}}, "no two alike");
  refuses({.name = "track", .motion = {.model = "teleport"}}, "teleport");
  refuses({.name = "track", .motion = {.model = "random-walk", .max_age = -1}}, "max_age");
  refuses({.name = "predict", .motion = {.model = "random-walk", .smooth = true}}, "smoothed");
  refuses({.name = "to_common", .names = {"x"}, .correct = {.models = {"x = 2 * depth"}}}, "depth");
}

TEST_F(APlan, RefusesArraysThatDoNotFitAndStillRuns) {
  const Plan plan(through);
  const Log line({{{1}, 1}, {{3}, 1}});
  const Log log = sightings(7);
  expect_refusal([&] { return plan.shapes(grouped(line)); }, "2 names");
  expect_refusal([&] { return plan.run(runtime, grouped(log), {"colour"}); }, "colour");
  EXPECT_THAT(plan.run(runtime, grouped(log)).get<Status>("status"), testing::Each(Status::ok));
}

TEST_F(APlan, NamesTheAxesOfItsResults) {
  EXPECT_THAT(Plan(through).result_names(), ElementsAre("x", "y"));
  EXPECT_THAT(Plan({.name = "track", .names = {"range", "bearing"}, .motion = {.model = "constant-velocity"}})
                  .result_names(),
              ElementsAre("x", "y", "vx", "vy"));
  EXPECT_THAT(Plan(fuse).result_names(), testing::IsEmpty());
}

TEST_F(APlan, WrapsAnAngleWhoseNameIsInAnyLetterCase) {
  const Log log({{{3}, 1}, {{-2.9}, 1}});
  const auto fused_as = [&](const char* name) {
    const Plan plan({.name = "fuse", .fusion = Rule::average, .names = {name}});
    return plan.run(runtime, grouped(log)).get<double>("fused_mean");
  };
  for (const char* name : {"yaw", "Yaw", "YAW"})
    EXPECT_THAT(fused_as(name), is_near({0.05 - std::numbers::pi})) << name;
  EXPECT_THAT(fused_as("yawn"), is_near({0.05}));
}

TEST_F(APlan, MovesASightingWhoseNamesAreInAnyLetterCase) {
  const Log log({{{2, 0.5}, 1}, {{4, 0}, 1}});
  const Values pose{10, 20, std::numbers::pi / 2};
  const Plan plan({.name = "to_common", .names = {"Range", "BEARING"}});
  EXPECT_THAT(plan.run(runtime, log.with({{"pose", {pose, {3}}}})).get<double>("new_mean"),
              is_near({10 - 2 * std::sin(0.5), 20 + 2 * std::cos(0.5), 10, 24}));
}

TEST(ResultNames, NeedNoRuleAndIgnoreAGate) {
  const Names names{"range", "bearing"};
  EXPECT_THAT(result_names({.name = "to_common", .sensors = {.gate = 0.99}, .names = names}),
              ElementsAre("x", "y"));
  EXPECT_THAT(result_names({.name = "fuse", .names = names}), ElementsAre("x", "y"));
}

TEST(StateSpace, ASightingBecomesAPositionInItsPlace) {
  const StateSpace space(Names{"yaw", "bearing", "range", "elevation"});
  EXPECT_TRUE(space.has_sighting());
  EXPECT_THAT(space.common(), ElementsAre("yaw", "y", "x", "z"));
  EXPECT_THAT(space.place(), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(space.angles(), ElementsAre(0));
}

TEST(StateSpace, NumbersAnglesAmongTheAxesThatAreKept) {
  const StateSpace space(Names{"x", "phase", "y", "roll"}, {.axes = {3, 0, 1}, .angles = {2}});
  EXPECT_THAT(space.kept(), ElementsAre("roll", "x", "phase"));
  EXPECT_THAT(space.angles(), ElementsAre(0, 2));
  EXPECT_EQ(space.find("y"), -1);
}

TEST(StateSpace, FindsANameInAnyLetterCaseAndKeepsItsSpelling) {
  const StateSpace space(Names{"X", "t", "T", "Yaw"});
  EXPECT_THAT(space.common(), ElementsAre("X", "t", "T", "Yaw"));
  EXPECT_EQ(space.find("x"), 0);
  EXPECT_EQ(space.find("T"), 2);  // The same letter case wins.
  EXPECT_THAT(space.angles(), ElementsAre(3));
}

TEST(StateSpace, AMeasuredSightingStaysAsItIs) {
  const StateSpace space(Names{"range", "bearing"}, {}, "range = sqrt(x*x + y*y)");
  EXPECT_FALSE(space.has_sighting());
  EXPECT_TRUE(space.is_measured("range"));
  EXPECT_FALSE(space.is_measured("bearing"));
  EXPECT_THAT(space.common(), ElementsAre("range", "bearing"));
  EXPECT_THAT(space.angles(), ElementsAre(1));
}

TEST(StateSpace, TakesAPoseOnlyIfItHasAllTheAxesThatTurnTogether) {
  EXPECT_TRUE(StateSpace(Names{"x", "y"}).takes_pose(3));
  EXPECT_FALSE(StateSpace(Names{"x", "y"}).takes_pose(6));
  EXPECT_TRUE(StateSpace(Names{"x", "y", "z"}).takes_pose(6));
  EXPECT_FALSE(StateSpace(Names{"x", "y", "vx"}).takes_pose(3));
  EXPECT_THAT(StateSpace(Names{"kg"}).pose_fault("mount", 3), testing::HasSubstr("none of the axes kg"));
  EXPECT_THAT(StateSpace(Names{"range"}).pose_fault("pose", 3), testing::HasSubstr("both range and bearing"));
}

TEST(StateSpace, WithNoNamesAnyNumberOfPlainAxesWillDo) {
  const StateSpace space;
  EXPECT_FALSE(space.has_names());
  EXPECT_EQ(space.common_dim(5), 5);
  EXPECT_FALSE(space.takes_pose(3));
}

TEST(StateSpace, RefusesEmptyOrRepeatedNamesAndAbsentAxes) {
  expect_refusal([] { return StateSpace(Names{"x", ""}); }, "must name each axis");
  expect_refusal([] { return StateSpace(Names{"x", "x"}); }, "no two alike");
  expect_refusal([] { return StateSpace(Names{"x", "y"}, {.axes = {2}}); }, "from 0 to 1");
}

}  // namespace
}  // namespace fusegrad::test
