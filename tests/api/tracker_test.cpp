/// The live tracker from C++. tests/python/test_tracker.py compares it with `track` for every kind of track.
#include "fusegrad/tracker.hpp"

#include <filesystem>

#include <gmock/gmock.h>

#include "tests/support/allocations.hpp"

namespace fusegrad::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;

constexpr std::array<double, 9> kIdentity{1, 0, 0, 0, 1, 0, 0, 0, 1};

TrackerOptions steady(double lag = 0) {
  return {.steps = {.motion = {"constant-velocity"}, .process_noise = {0.1}}, .tracking = {.lag = lag}};
}

const TrackUpdates& add(Tracker& tracker, double time, std::string_view object = "cart", double offset = 0) {
  const std::array<double, 3> position{time + offset, 2 * time, std::sin(time)};
  return tracker.add({.object = object, .mean = position, .cov = kIdentity, .time = time});
}

TEST(Tracker, TwoFixesGiveTheSpeed) {
  Tracker tracker({.steps = {.names = {"x"}, .motion = {"constant-velocity"}, .process_noise = {3}}});
  const std::array one{1.0};
  tracker.add({.object = "cart", .mean = std::array{0.0}, .cov = one, .time = 0});
  const TrackUpdates& step = tracker.add({.object = "cart", .mean = std::array{4.0}, .cov = one, .time = 2});
  EXPECT_THAT(tracker.names(), ElementsAre("x", "vx"));
  EXPECT_THAT(step.mean, Pointwise(DoubleNear(1e-12), {4.0, 2.0}));
  EXPECT_THAT(step.cov, Pointwise(DoubleNear(1e-12), {1.0, 0.5, 0.5, 2.5}));
  const TrackStates later = tracker.at(3);
  EXPECT_THAT(later.object, ElementsAre("cart"));
  EXPECT_THAT(later.mean, Pointwise(DoubleNear(1e-12), {6.0, 2.0}));
  EXPECT_THAT(later.cov, Pointwise(DoubleNear(1e-12), {5.5, 4.5, 4.5, 5.5}));
}

TEST(Tracker, AMessageOfAKnownObjectAllocatesNothingEvenIfItIsLateOrAnOutlier) {
  Tracker tracker(steady(1));
  const auto run = [&](int first, int last) {
    for (int step = first; step < last; ++step) {
      const double time = 0.1 * step - (step % 7 == 0 ? 0.55 : 0);
      ASSERT_EQ(add(tracker, time, step % 2 == 0 ? "cart" : "a name that is too long for a short string",
                    step % 50 == 49 ? 30 : 0)
                    .status[0],
                Status::ok);
    }
  };
  run(0, 1000);
  const std::size_t before = allocations_so_far();
  run(1000, 3000);
  EXPECT_EQ(allocations_so_far(), before);
  EXPECT_GT(before, 0);
}

TEST(Tracker, EachMessageOfABatchGetsItsOwnStatus) {
  Tracker tracker(steady());
  const std::array<double, 3> position{1, 2, 3};
  MessageBatch batch;
  batch.add(InfoView{.object = "a", .mean = position, .cov = kIdentity});
  batch.add(InfoView{.object = "a", .mean = position, .cov = kIdentity, .time = 1});
  batch.add(InfoView{
      .object = "b", .mean = std::span(position).first(1), .cov = std::span(kIdentity).first(1), .time = 1});
  batch.add(InfoView{.object = "a", .mean = position, .cov = kIdentity, .time = 1});
  batch.add(InfoView{.object = "c", .mean = position, .cov = kIdentity, .time = 1});
  const TrackUpdates& step = tracker.add(batch);
  EXPECT_THAT(step.status, ElementsAre(Status::malformed, Status::ok, Status::dimension_mismatch,
                                       Status::superseded, Status::ok));
  EXPECT_THAT(step.object, ElementsAre("a", "a", "b", "a", "c"));
  EXPECT_TRUE(std::isnan(step.mean[0]));
  EXPECT_THAT(std::vector(&step.mean[24], &step.mean[27]), ElementsAre(1, 2, 3));
}

TEST(Tracker, AStateThatOneInstructionSetSavedGoesOnInAnyOther) {
  for (const char* motion : {"constant-velocity", "constant-acceleration"}) {
    TrackerOptions options = steady();
    options.steps.motion.model = motion;
    Tracker tracker(options);
    add(tracker, 0);
    const std::string bytes = tracker.to_bytes();
    for (const double time : {1, 2, 3}) add(tracker, time);
    for (const std::string& set : Runtime::instruction_sets()) {
      Tracker other = Tracker::from_bytes(bytes, Runtime(RuntimeOptions{.instruction_set = set}));
      for (const double time : {1, 2, 3}) add(other, time);
      EXPECT_THAT(other.at(4).mean, Pointwise(DoubleNear(1e-12), tracker.at(4).mean)) << set;
    }
  }
}

TEST(Tracker, AFileOfOtherSettingsLeavesItAsItWas) {
  const std::filesystem::path path = std::filesystem::path(testing::TempDir()) / "tracker_test.tracks";
  Tracker saved(steady(1));
  add(saved, 0);
  saved.save(path);
  Tracker other(steady(2));
  add(other, 0, "own");
  EXPECT_THAT([&] { other.restore(path); }, ThrowsMessage<std::runtime_error>(HasSubstr("`lag` differs")));
  EXPECT_THAT(other.at(0).object, ElementsAre("own"));
  Tracker same(steady(1));
  same.restore(path);
  EXPECT_THAT(same.at(0).object, ElementsAre("cart"));
  std::filesystem::remove(path);
}

TEST(FindTracks, AnObjectThatTurnsOutOfItsGateKeepsItsId) {
  std::vector<double> mean;
  std::vector<double> time;
  for (int step = 0; step < 10; ++step) {
    mean.push_back(step < 5 ? 4 * step : 32 - 4 * step);
    time.push_back(step);
  }
  const std::vector<double> cov(10, 0.01);
  const std::vector<double> density{0.01};
  const Operation track{.name = "track",
                        .motion = {.model = "constant-velocity", .max_age = 5, .initial_variance = 25}};
  const FoundTracks found = find_tracks(
      Runtime(), track, {{"mean", {mean, {10, 1}}}, {"cov", cov}, {"time", time}, {"process_noise", density}},
      0.999);
  EXPECT_THAT(found.status, testing::Each(Status::ok));
  EXPECT_THAT(found.object, testing::Each(0));
  EXPECT_THAT(found.segment, ElementsAre(0, 0, 0, 0, 0, 1, 1, 1, 1, 1));
}

}  // namespace
}  // namespace fusegrad::test
