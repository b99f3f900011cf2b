/// Results at the multiples of a period: `Runtime::resample` and `replay`.
#include "fusegrad/motion.hpp"
#include "tests/api/support.hpp"

namespace fusegrad::test {
namespace {

class Resample : public OnTheCpu {
 protected:
  [[nodiscard]] Results states(const Log& log, double every, ArrayViews more = {}) const {
    more.insert({{"time", log.time}, {"group", log.group}, {"process_noise", density}});
    return runtime.resample(track, log.with(more), every);
  }

  Operation track{.name = "track", .motion = {.model = "random-walk", .outliers = Outliers::keep}};
  const Values density{1};
  const Log two_fixes{{{{0}, 1, 0, 0, 0}, {{8}, 1, 0, 0, 2}}};
};

TEST_F(Resample, AgreesWithAScalarKalmanFilterAtEachMultiple) {
  Log log;
  for (int k = 0; k < 20; ++k) log.add({{normal()}, uniform(0.5, 2), 0, 0, k + uniform(0.1, 0.9)});
  Values times;
  Values means;
  Values variances;
  double mean = log.mean[0];
  double variance = log.cov[0];
  int tick = log.time[0] < 0.5 ? 1 : 2;
  for (std::size_t k = 1; k < 20; ++k) {
    for (; 0.5 * tick < log.time[k]; ++tick) {
      times.push_back(0.5 * tick);
      means.push_back(mean);
      variances.push_back(variance + times.back() - log.time[k - 1]);
    }
    variance += log.time[k] - log.time[k - 1];
    const double gain = variance / (variance + log.cov[k]);
    mean += gain * (log.mean[k] - mean);
    variance *= 1 - gain;
  }
  const Results found = states(log, 0.5);
  EXPECT_EQ(found.get<double>("time"), times);
  EXPECT_THAT(found.get<double>("new_mean"), is_near(means));
  EXPECT_THAT(found.get<double>("new_cov"), is_near(variances));
}

TEST_F(Resample, AStateIncludesTheMessageOfItsOwnTime) {
  const Results found = states(two_fixes, 1);
  EXPECT_THAT(found.get<double>("new_mean"), is_near({0, 0, 6}));
  EXPECT_THAT(found.get<double>("new_cov"), is_near({1, 2, 0.75}));
}

TEST_F(Resample, ASmoothedStateFusesBothSides) {
  // At time t the two fixes have the variances 1 + t and 3 − t.
  track.motion.smooth = true;
  const Results found = states(two_fixes, 1);
  EXPECT_THAT(found.get<double>("new_mean"), is_near({2, 4, 6}));
  EXPECT_THAT(found.get<double>("new_cov"), is_near({0.75, 1, 0.75}));
}

TEST_F(Resample, GivesStatesOnlyInsideEachSegmentOfEachTrack) {
  track.motion.max_age = 3;
  const Results found = states(Log({{{1}, 1, 0, 0, 0.5},
                                    {{1}, 1, 0, 0, 2.5},
                                    {{5}, 1, 0, 0, 9},
                                    {{7}, 1, 0, 1, 3.5},
                                    {{7}, 1, 0, 1, 4.5},
                                    {{7}, -1, 0, 1, 6}}),
                               1);
  EXPECT_THAT(found.get<Index>("group"), ElementsAre(0, 0, 0, 1));
  EXPECT_THAT(found.get<Index>("segment"), ElementsAre(0, 0, 1, 0));
  EXPECT_THAT(found.get<double>("time"), ElementsAre(1, 2, 9, 4));
  EXPECT_THAT(found.get<double>("new_mean"), is_near({1, 1, 5, 7}));
  EXPECT_EQ(found.get<Status>("status").at(5), Status::negative_variance);
}

TEST_F(Resample, UsesCorrectedTimesAndMeans) {
  const Values delay{0.5};
  const Values bias{3};
  const Results found = states(two_fixes, 1, {{"delay", {delay, {}}}, {"bias", bias}});
  EXPECT_THAT(found.get<double>("time"), ElementsAre(0, 1));
  EXPECT_THAT(found.get<double>("new_mean"), is_near({-3, -3}));
  EXPECT_THAT(found.get<double>("new_cov"), is_near({1.5, 2.5}));
}

TEST_F(Resample, MultiplesOfADecimalPeriodAreAsTheyWouldBeWritten) {
  EXPECT_THAT(states(Log({{{0}, 1, 0, 0, 0.1}, {{0}, 1, 0, 0, 0.3}}), 0.1).get<double>("time"),
              ElementsAre(0.1, 0.2, 0.3));
}

TEST_F(Resample, RefusesABadPeriodTooManyRowsAndAnotherOperation) {
  for (const double every : {0.0, -1.0, kInf, kNan})
    expect_refusal([&] { return states(two_fixes, every); }, "above 0");
  expect_refusal([&] { return states(two_fixes, 1e-8); }, "the limit is");
  track.name = "predict";
  expect_refusal([&] { return states(two_fixes, 1); }, "needs a track");
}

TEST(ReplayUntil, KeepsMessagesUpToThatTimeOrTheirGreatestAge) {
  const Values time{0.5, 2};
  const Indices group{0, 0};
  EXPECT_THAT(replay(time, group, {}, 1).time, ElementsAre(1, 2));
  EXPECT_THAT(replay(time, group, {}, 1, kInf, 4.5).time, ElementsAre(1, 2, 3, 4));
  const Replay aged = replay(time, group, {}, 1, 2, 9);
  EXPECT_THAT(aged.time, ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(aged.message, ElementsAre(0, 0, 1, 1, 1));
  EXPECT_THAT(aged.moment, ElementsAre(0, 1, 1, 2, 3));
}

TEST(ReplayUntil, AnEarlierTimeCutsNothingOff) {
  EXPECT_THAT(replay(Values{0, 2}, Indices{0, 0}, {}, 1, kInf, 1).time, ElementsAre(0, 1, 2));
}

TEST(ReplayUntil, GivesAPartOfALogTheMomentsThatItHasInTheWhole) {
  const Indices sender{0, 0, 0};
  const Indices group{0, 0, 1};
  const Values time{0, 1.5, 3};
  const Replay whole = replay(time, group, {.sender = sender, .object = group}, 1);
  EXPECT_THAT(whole.message, ElementsAre(0, 0, 1, 1, 2));
  EXPECT_THAT(whole.time, ElementsAre(0, 1, 2, 3, 3));
  const Indices zeros{0, 0};
  const Replay part = replay(Values{0, 1.5}, zeros, {.sender = zeros, .object = zeros}, 1, kInf, time.back());
  EXPECT_THAT(part.message, ElementsAre(0, 0, 1, 1));
  EXPECT_THAT(part.time, ElementsAre(0, 1, 2, 3));
}

}  // namespace
}  // namespace fusegrad::test
