#include "fusegrad/calibrate.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <stdexcept>

#include "tests/api/support.hpp"

namespace fusegrad::test {
namespace {

class Calibrate : public OnTheCpu {
 protected:
  [[nodiscard]] Calibration fit(const Log& log, const CalibrationOptions& options, ArrayViews more = {},
                                const Operation& settings = {}) const {
    more["sender"] = log.sender;
    more["group"] = log.group;
    Calibration found = calibrate(runtime, settings, log.with(more), options);
    EXPECT_TRUE(found.converged);
    return found;
  }

  /// Each value is within four standard errors of the truth, and each error is too small to hide a wrong fit.
  static void expect_truth(const CalibratedInput& found, const Values& truth, double most_error) {
    ASSERT_EQ(found.values.size(), truth.size());
    for (std::size_t k = 0; k < truth.size(); ++k) {
      EXPECT_NEAR(found.values[k], truth[k], 4 * found.errors[k]) << k;
      EXPECT_LT(found.errors[k], most_error) << k;
    }
  }

  /// Three scales weigh three parcels. The second reads 2 more than the first on average, and the third 1
  /// less.
  static Log parcels() {
    const Values weights{10, 12, 9, 20, 23, 19, 30, 31, 29};
    Log log;
    for (Index k = 0; k < 9; ++k) log.add({{weights[k]}, 1, k % 3, k / 3});
    return log;
  }

  /// A search has arrived when it is within a hundredth of a standard error, which is near 1 in these
  /// examples.
  static constexpr double kArrived = 0.005;
  const CalibrationOptions biases{.learn = {"bias"}, .anchor = 0};
};

TEST_F(Calibrate, GivesBiasesAndErrorsAsLeastSquaresDoes) {
  const Calibration found = fit(parcels(), biases);
  const CalibratedInput& bias = found.inputs.at("bias");
  EXPECT_THAT(bias.shape, ElementsAre(3, 1));
  EXPECT_THAT(bias.values, is_near({0, 2, -1}, kArrived));
  const double error = std::sqrt(2.0 / 3);  // A mean of three differences, each with a variance of 2
  EXPECT_THAT(bias.errors, is_near({0, error, error}, kArrived));
  EXPECT_THAT(found.inputs.at("scale").values, testing::Each(1));
}

TEST_F(Calibrate, ReportsTheResidualsAndTheCostThatItSaved) {
  const Calibration found = fit(parcels(), biases);
  const double third = 1.0 / 3;
  EXPECT_THAT(found.residual_before,
              is_near({-third, 5 * third, -4 * third, -2 * third, 7 * third, -5 * third, 0, 1, -1}));
  EXPECT_THAT(found.residual,
              is_near({0, 0, 0, -third, 2 * third, -third, third, -2 * third, third}, kArrived));
  EXPECT_NEAR(found.cost_before - found.cost, (46.0 / 3 - 4.0 / 3) / 2, kArrived);  // Half the squares' fall
}

TEST_F(Calibrate, ItsResultCorrectsAFusion) {
  const Log log = parcels();
  const Calibration found = fit(log, biases);
  const Results fused =
      runtime.apply({.name = "fuse", .fusion = Rule::information},
                    found.applied_to(log.with({{"sender", log.sender}, {"group", log.group}})));
  EXPECT_THAT(fused.get<double>("fused_mean"), is_near({10, 61.0 / 3, 89.0 / 3}, kArrived));
}

TEST_F(Calibrate, BiasesThatCouldAllShiftAreTheBestFitNearestTheirStart) {
  const Values start{101, 103, 100};
  const Calibration found = fit(parcels(), {.learn = {"bias"}}, {{"bias", {start, {3, 1}}}});
  const CalibratedInput& bias = found.inputs.at("bias");
  EXPECT_THAT(bias.values, is_near(start, kArrived));
  EXPECT_THAT(bias.errors, testing::Each(kInf));

  const Values from_zero = fit(parcels(), {.learn = {"bias"}}).inputs.at("bias").values;
  EXPECT_THAT((Values{from_zero[1] - from_zero[0], from_zero[2] - from_zero[0]}), is_near({2, -1}, kArrived));
  EXPECT_LT(std::ranges::min(from_zero), 0);
  EXPECT_GT(std::ranges::max(from_zero), 0);
}

TEST_F(Calibrate, AgainstASurveyAScaleIsTheMeanSquaredError) {
  Log log;
  const Values survey{5};
  double scale = 0;
  for (Index object = 0; object < 50; ++object) {
    const double error = normal(3);
    log.add({{survey[0] + error}, 4, 0, object});
    scale += error * error / 4 / 50;
  }
  const Calibration found = fit(log, {.learn = {"scale"}}, {{"target_mean", survey}});
  EXPECT_THAT(found.inputs.at("scale").values, is_near({scale}, kArrived));
  EXPECT_THAT(found.inputs.at("scale").errors, is_near({scale * std::sqrt(2.0 / 50)}, kArrived));
}

TEST_F(Calibrate, FindsSimulatedNoiseAndBiasesWithNoTruth) {
  const Values scale{1, 4, 2};
  const Values bias{0, 0, 1, -2, -0.5, 3};
  Log log;
  for (Index object = 0; object < 1000; ++object) {
    const double x = uniform(-50, 50);
    for (Index sender = 0; sender < 3; ++sender) {
      const double sigma = std::sqrt(scale[sender]);
      log.add(
          {{x + bias[2 * sender] + normal(sigma), bias[2 * sender + 1] + normal(sigma)}, 1, sender, object});
    }
  }
  const Calibration found = fit(log, {.learn = {"scale", "bias"}, .anchor = 0});
  expect_truth(found.inputs.at("scale"), {1, 1, 4, 4, 2, 2}, 0.2);  // Both axes share their sender's factor.
  expect_truth(found.inputs.at("bias"), bias, 0.1);
}

TEST_F(Calibrate, AGateSetsAMisreadRowAside) {
  Log log;
  for (Index k = 0; k < 300; ++k) log.add({{(k % 3 == 1 ? 2 : 0) + normal()}, 1, k % 3, k / 3});
  log.mean[4] += 500;
  const Calibration found = fit(log, biases, {}, {.name = "", .sensors = {.gate = 0.999}});
  EXPECT_EQ(found.status[4], Status::gated);
  EXPECT_TRUE(std::isnan(found.residual[4]));
  expect_truth(found.inputs.at("bias"), {0, 2, 0}, 0.2);
}

TEST_F(Calibrate, FindsTheDelayOfAPlatformThatMoves) {
  // Both platforms drive along x at 2 m/s. The second one's clock is 0.3 s late.
  const auto poses = std::make_shared<const PoseTable>(3, Indices(2, PoseTable::kAnySender), Values{0, 50},
                                                       Values{0, 0, 0, 100, 0, 0});
  const Values delay{0, 0.3};
  Log log;
  for (Index k = 0; k < 200; ++k) {
    const Index object = k / 2;
    const double time = uniform(5, 45);
    log.add({{object - 2 * time + normal(0.1), 3 + normal(0.1)}, 0.01, k % 2, object, time + delay[k % 2]});
  }
  const Calibration found = fit(log, {.learn = {"delay"}, .anchor = 0}, {{"time", log.time}},
                                {.name = "", .names = {"x", "y"}, .poses = poses});
  expect_truth(found.inputs.at("delay"), delay, 0.01);
}

TEST_F(Calibrate, FindsAMountThatFacesBackwards) {
  const double yaw = 2.5;
  Log log;
  for (Index object = 0; object < 100; ++object) {
    const double x = uniform(-10, 10);
    const double y = uniform(-10, 10);
    log.add({{x + 1 + normal(0.1), y - 2 + normal(0.1)}, 0.01, 0, object});
    log.add({{std::cos(yaw) * x + std::sin(yaw) * y + normal(0.1),
              std::cos(yaw) * y - std::sin(yaw) * x + normal(0.1)},
             0.01,
             1,
             object});
  }
  const Calibration found =
      fit(log, {.learn = {"mount"}, .anchor = 0}, {}, {.name = "", .names = {"x", "y"}});
  expect_truth(found.inputs.at("mount"), {0, 0, 0, 1, -2, yaw}, 0.02);
}

TEST_F(Calibrate, FindsTheProcessNoiseOfARandomWalk) {
  Log log;
  double x = 0;
  for (int step = 0; step < 1000; ++step) {
    x += normal(std::sqrt(6 * 0.5));
    log.add({{x + normal(0.5)}, 0.25, 0, 0, 0.5 * step});
  }
  const Calibration found = fit(log, {.learn = {"process-noise"}}, {{"time", log.time}},
                                {.name = "", .motion = {.model = "random-walk"}});
  expect_truth(found.inputs.at("process_noise"), {6}, 0.4);
}

TEST_F(Calibrate, EndsWhenItsProgressFunctionThrows) {
  CalibrationOptions options = biases;
  int calls = 0;
  options.progress = [&](const CalibrationProgress& /*now*/) {
    if (++calls == 2) throw std::range_error("enough");
  };
  expect_refusal<std::range_error>([&] { return fit(parcels(), options); }, "enough");
  EXPECT_EQ(calls, 2);
}

TEST_F(Calibrate, RefusesAnUnknownThingToLearnAndAnAbsentAnchor) {
  expect_refusal([&] { return fit(parcels(), {.learn = {"colour"}}); }, "colour");
  expect_refusal([&] { return fit(parcels(), {.learn = {"bias"}, .anchor = 3}); }, "anchor");
}

}  // namespace
}  // namespace fusegrad::test
