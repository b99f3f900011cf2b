#include "tests/support/each_backend.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

using Rules = EachBackend;

TEST_P(Rules, MatchWorkedExamples) {
  struct Example {
    Rule rule;
    std::vector<double> mean;
    std::vector<double> cov;
  };
  const std::vector<Example> examples{{Rule::average, {1, 2}, {2, 0, 0, 2}},
                                      {Rule::mixture, {1, 2}, {3, 2, 2, 6}},
                                      {Rule::sample, {1, 2}, {2, 4, 4, 8}},
                                      {Rule::information, {2, 2.5}, {0.75, 0, 0, 0.75}}};
  in_both_precisions([&]<class Real>(Real) {
    const Gaussians<Real> members{2, {0, 0, 2, 4}, {2, 1, 1, 2, 2, -1, -1, 2}};
    for (const Example& example : examples) {
      const auto fused = runtime.fuse(example.rule, members.estimates(), std::vector<Index>{0, 0});
      EXPECT_EQ(fused.count, std::vector<Index>{2});
      EXPECT_TRUE(matches<Real>(fused.mean, example.mean));
      EXPECT_TRUE(matches<Real>(fused.cov, example.cov));
    }
  });
}

TEST_P(Rules, CallAnEmptyGroupTooFew) {
  const Gaussians<> members{1, {1, 2, 3, 5}, {1, 1, 1, 1}};
  for (const RuleInfo& info : rules()) {
    const auto fused = runtime.fuse(info.rule, members.estimates(), std::vector<Index>{3, 1, 1, 3});
    EXPECT_EQ(fused.status, (std::vector{Status::too_few, Status::ok, Status::too_few, Status::ok}));
    EXPECT_EQ(fused.count, (std::vector<Index>{0, 2, 0, 2}));
    EXPECT_TRUE(all_nan<double>({fused.mean[0], fused.mean[2], fused.cov[0], fused.cov[2]}));
    EXPECT_TRUE(matches<double>(std::vector{fused.mean[1], fused.mean[3]}, {2.5, 3}));
  }
}

TEST_P(Rules, SetAsideTheOnlyGoodMemberOfASample) {
  const Gaussians<> members{1, {1, kNan}, {1, 1}};
  const auto fused = runtime.fuse(Rule::sample, members.estimates(), std::vector<Index>{0, 0});
  EXPECT_EQ(fused.status, std::vector{Status::too_few});
  EXPECT_EQ(fused.member_status, (std::vector{Status::too_few, Status::not_finite}));
}

TEST_P(Rules, KeepTheScatterOfMillimetresAtTheRadiusOfTheEarth) {
  in_both_precisions([&]<class Real>(Real) {
    const double millimetre = 0x1p-10;
    const Gaussians<Real> members{1, {6378137, 6378137 + millimetre, 6378137 + 3 * millimetre}, {1, 1, 1}};
    const auto fused = runtime.fuse(Rule::sample, members.estimates(), std::vector<Index>(3));
    EXPECT_TRUE(matches<Real>(fused.cov, {7. / 3 * millimetre * millimetre}));
  });
}

TEST_P(Rules, TakeEachAxisFromTheMemberThatKnowsIt) {
  in_both_precisions([&]<class Real>(Real) {
    Gaussians<Real> members{2};
    members.add({0.1, 3e9}, {1e-6, 0, 0, 1e30});
    members.add({-7e9, 0.3}, {1e30, 0, 0, 1e-6});
    const auto fused = runtime.fuse(Rule::information, members.estimates(), std::vector<Index>(2));
    EXPECT_TRUE(matches<double>(fused.mean, {0.1, 0.3}));
  });
}

TEST_P(Rules, TakeNoInformationFromAnUnmeasuredAxis) {
  in_both_precisions([&]<class Real>(Real) {
    for (const double unmeasured : {kInf, 1e300}) {
      Gaussians<Real> members{2};
      members.add({kNan, 0}, {unmeasured, kNan, 5, 1});
      members.add({3, 4}, {2, 0, 0, 1});
      members.add({1, 2}, {1, 0, 0, unmeasured});
      const std::vector<Index> group{0, 0, 1};

      const auto fused = runtime.fuse(Rule::information, members.estimates(), group);
      EXPECT_EQ(fused.member_status, (std::vector{Status::ok, Status::ok, Status::unobserved}));
      EXPECT_TRUE(matches<Real>(row(fused.mean, 0, 2), {3, 2}));
      EXPECT_TRUE(matches<Real>(row(fused.cov, 0, 4), {2, 0, 0, 0.5}));
      EXPECT_EQ(runtime.fuse(Rule::average, members.estimates(), group).member_status,
                (std::vector{Status::not_finite, Status::ok, Status::not_finite}));
    }
  });
}

TEST_P(Rules, CountAndAverageAGiantGroupWithBadStretches) {
  constexpr int kCount = 70'001;  // Five levels of runs
  Gaussians<float> members{1};
  double sum = 0;
  Index good = 0;
  for (int i = 0; i < kCount; ++i) {
    const bool bad = i < 600 || i % 1000 == 0;
    members.add({bad ? kNan : i}, {4});
    sum += bad ? 0 : i;
    good += bad ? 0 : 1;
  }
  for (const RuleInfo& info : rules()) {
    // The reference's gate takes time n².
    if (info.rule == Rule::robust && GetParam() == "reference") continue;
    const auto fused = runtime.fuse(info.rule, members.estimates(), std::vector<Index>(kCount));
    EXPECT_EQ(fused.count[0], good) << info.name;
    EXPECT_TRUE(matches<float>(fused.mean, {sum / good})) << info.name;
  }
}

FUSEGRAD_RUN_ON(Rules, FUSEGRAD_ALL_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
