/// Starts, outliers, restarts and drifts on each back end. tests/python judges their values by other
/// libraries.
#include <cmath>

#include "tests/support/each_backend.hpp"
#include "tests/support/examples.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

class Tracks : public EachBackend {
 protected:
  static constexpr int kTracks = 3;
  static constexpr int kSteps = 16;

  /// Objects on straight lines. In the second track one row is misread, and the third jumps half way.
  static Example lines(const Operation& track, int d, int k) {
    Example example(track, {.d = d, .k = k, .items = kTracks * kSteps, .others = kTracks}, 3);
    for (double& entry : example.inputs.at("cov")) entry /= 100;
    for (double& density : example.inputs.at("process_noise")) density /= 100;
    for (int row = 0; row < kTracks * kSteps; ++row) {
      const int step = row / kTracks;
      const double time = example.inputs.at("time")[row] = 0.5 * step + 0.1 * example.inputs.at("time")[row];
      const double off = row == 1 + kTracks * 6 || (row % kTracks == 2 && 2 * step >= kSteps) ? 9 : 0;
      for (int axis = 0; axis < d; ++axis) {
        double& mean = example.inputs.at("mean")[row * d + axis];
        mean = 0.05 * mean + (2 - axis) * time + off;
      }
    }
    return example;
  }

  void check(const Example& example, double condition = 1e5) {
    const std::vector<std::string> wanted = example.wrt();
    const Numbers got = example.run(runtime, wanted);
    for (const auto& [result, want] : example.run(reference, wanted))
      EXPECT_TRUE(agree<double>(got.at(result), want, condition)) << result;
  }
};

TEST_P(Tracks, SoftenAnOutlierAndRestartAfterAJump) {
  for (const int d : {1, 2, 3, 5}) {
    for (const bool smooth : {false, true}) {
      SCOPED_TRACE(testing::Message() << "d = " << d << (smooth ? ", smoothed" : ""));
      const Example example =
          lines({.name = "track", .motion = {.model = "constant-velocity", .smooth = smooth}}, d, 2 * d);
      const Numbers got = example.run(runtime, {"doubt", "innovation"});
      EXPECT_GT(got.at("doubt")[1 + kTracks * 6], 10);
      EXPECT_THAT(std::span(got.at("segment")).last(kTracks), testing::ElementsAre(0, 0, 1));
      EXPECT_TRUE(
          agree<double>(got.at("innovation"), example.run(reference, {"innovation"}).at("innovation"), 1e3));
      check(example);
    }
  }
}

TEST_P(Tracks, AllowForEachSendersDrift) {
  for (const bool smooth : {false, true}) {
    const Operation track{.name = "track", .motion = {.model = "constant-velocity", .smooth = smooth}};
    check(lines(with_drift(track), 2, 4));
  }
}

TEST_P(Tracks, PassOverAFirstMessageThatTheNextOnesContradict) {
  Example example = lines({.name = "track", .names = {"x", "y"}, .motion = {.model = "constant-turn"}}, 2, 5);
  example.inputs.at("mean")[1] += 9;
  const Numbers got = example.run(runtime, {});
  EXPECT_TRUE(std::isinf(got.at("new_cov")[0]));
  EXPECT_NEAR(got.at("new_mean")[kTracks * 5 + 1], 0.5, 0.5);
  EXPECT_EQ(got.at("segment")[kTracks * (kSteps - 1)], 0);
  check(example, 1e8);
}

TEST_P(Tracks, SolveTheirFirstMessagesTogetherUnderAModel) {
  for (const bool smooth : {false, true}) {
    const Example example = lines(
        {.name = "track", .names = {"x", "y"}, .motion = {.model = "constant-turn", .smooth = smooth}}, 2, 5);
    const Numbers got = example.run(runtime, {});
    const std::span last = std::span(got.at("new_mean")).last(kTracks * 5);
    EXPECT_NEAR(last[2], std::sqrt(5), 0.5);
    EXPECT_NEAR(last[3], std::atan2(1, 2), 0.3);
    check(example, 1e8);  // The start is a search, which stops at about seven digits.
  }
}

TEST_P(Tracks, TakeAWideSightingAlongTheTangentWhereItsObjectIs) {
  const std::vector<double> mean{10, 0.3};
  const std::vector<double> cov{1, 0, 0, 0.01};
  const std::vector<double> error{2, 0.3, 0};
  const std::vector<double> weights{0.5, -2};
  const ArrayViews inputs{
      {"mean", {mean, {1, 2}}}, {"cov", cov}, {"sighting_error", error}, {"grad_new_mean", weights}};
  const Results found =
      runtime.apply({.name = "to_common", .names = {"range", "bearing"}}, inputs, {"mean", "log_det"});
  EXPECT_TRUE(matches<double>(found.get<double>("new_mean"), {10, 8 * 0.3}));
  EXPECT_TRUE(matches<double>(found.get<double>("new_cov"), {1, 0, 0, 0.64}));
  EXPECT_TRUE(matches<double>(found.get<double>("log_det"), {std::log(8)}));
  EXPECT_TRUE(matches<double>(found.get<double>("grad_mean"), {0.5 - 2 * 0.3, -0.5 * 2.4 - 2 * 10}));
}

FUSEGRAD_RUN_ON(Tracks, FUSEGRAD_ALL_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
