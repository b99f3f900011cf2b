/// The rule `robust`. declarations_test.cpp and same_bits_test.cpp cover it too, as they do every rule.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "tests/support/each_backend.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

/// Groups of one size about the origin, which all state a covariance of I.
struct Crowd {
  Crowd(int groups, int size, double true_sigma, int outliers_each = 0) {
    std::mt19937 random(size);
    std::normal_distribution<double> error(0, true_sigma);
    for (int k = 0; k < groups * size; ++k) {
      members.add({error(random) + (k % size < outliers_each ? 60 * true_sigma : 0), error(random)},
                  {1, 0, 0, 1});
      group.push_back(k / size);
    }
  }

  Gaussians<> members{2};
  std::vector<Index> group;
};

class Robust : public EachBackend {
 protected:
  [[nodiscard]] Fused<double> fuse(const Crowd& crowd, Rule rule = Rule::robust) const {
    return runtime.fuse(rule, crowd.members.estimates(), crowd.group);
  }

  static double share_gated(const Fused<double>& fused) {
    return static_cast<double>(std::ranges::count(fused.member_status, Status::gated)) /
           static_cast<double>(fused.member_status.size());
  }

  static double mean_nees(const Fused<double>& fused) {
    double sum = 0;
    for (std::size_t k = 0; k < fused.mean.size(); ++k)
      sum += fused.mean[k] * fused.mean[k] / fused.cov[2 * k + k % 2];
    return sum / static_cast<double>(fused.count.size());
  }
};

TEST_P(Robust, IsTheInformationRuleForMembersThatAgree) {
  const Crowd crowd(20, 5, 0.5);
  EXPECT_TRUE(agree<double>(fuse(crowd).mean, fuse(crowd, Rule::information).mean, 10));
  EXPECT_TRUE(agree<double>(fuse(crowd).cov, fuse(crowd, Rule::information).cov, 10));
}

TEST_P(Robust, WidensByHowFarTheAgreementIsPastItsQuantile) {
  const Gaussians<> members{1, {0, 1000, 0, 4.65}, {1, 1, 1, 1}};
  const auto fused = runtime.fuse(Rule::robust, members.estimates(), std::vector<Index>{0, 0, 1, 1});
  EXPECT_TRUE(matches<double>(fused.mean, {500, 2.325}));
  EXPECT_NEAR(fused.cov[0], (1 + 5e5 - 10.827566) / 2, 1e-4);
  EXPECT_DOUBLE_EQ(fused.cov[1], 0.5);
}

TEST_P(Robust, LosesAboutOneHonestMemberInAThousand) {
  for (const int size : {3, 12, 100})
    EXPECT_LT(share_gated(fuse(Crowd(3000 / size, size, 1))), 0.003) << size;
}

TEST_P(Robust, KeepsMembersWhoseCovariancesAreOnlyUnderstated) {
  const auto fused = fuse(Crowd(100, 20, 10));
  EXPECT_LT(share_gated(fused), 0.005);
  EXPECT_NEAR(mean_nees(fused), 2, 0.7);
}

TEST_P(Robust, LeavesOutAMinorityOfOutliersThatAgreeWithEachOther) {
  for (const double true_sigma : {1, 10}) {
    for (const auto& [size, outliers] : {std::pair(5, 1), std::pair(20, 4), std::pair(100, 35)}) {
      const auto fused = fuse(Crowd(10, size, true_sigma, outliers));
      for (int k = 0; k < 10 * size; ++k)
        EXPECT_TRUE(k % size >= outliers || fused.member_status[k] == Status::gated) << size << " " << k;
      EXPECT_GE(std::reduce(fused.count.begin(), fused.count.end()), 9.7 * (size - outliers)) << size;
    }
  }
}

TEST_P(Robust, SetsAsideAnOutlierOfAnySize) {
  in_both_precisions([&]<class Real>(Real) {
    for (const double far : {1e3, -1e20, 1e155, 1e300}) {
      const Gaussians<Real> members{1, {0, far, 1, 0.5}, {1, 1, 1, 1}};
      const auto fused = runtime.fuse(Rule::robust, members.estimates(), std::vector<Index>(4));
      EXPECT_EQ(fused.member_status[1], Status::gated) << far;
      EXPECT_TRUE(matches<Real>(fused.mean, {0.5})) << far;
    }
  });
}

TEST_P(Robust, CountsEachSenderOnceAndGatesAmongSendersToo) {
  Gaussians<> members{1};
  std::vector<Index> sender;
  const auto add = [&](Index from, double x) {
    members.add({x}, {1});
    sender.push_back(from);
  };
  for (int k = 0; k < 40; ++k) add(0, k == 7 ? 500 : 0);
  for (int k = 0; k < 40; ++k) add(1, -300);
  add(2, 1);
  add(3, 2);
  const std::vector<Index> group(sender.size());
  const Results got =
      runtime.apply({.name = "fuse", .fusion = Rule::robust}, {{"mean", {members.mean, {group.size(), 1}}},
                                                               {"cov", members.cov},
                                                               {"group", group},
                                                               {"sender", sender}});
  EXPECT_TRUE(matches<double>(got.get<double>("fused_mean"), {1}));
  EXPECT_TRUE(matches<double>(got.get<double>("fused_cov"), {1.0 / 3}));
  EXPECT_EQ(got.get<Index>("count")[0], 41);
}

TEST_P(Robust, HasExactGradientsWhereItGatesAndWidens) {
  Crowd crowd(1, 12, 5, 2);
  const std::vector<Index> sender{0, 1, 0, 0, 0, 1, 1, 1, 2, 2, 3, 4};
  const auto run = [&] {
    return runtime.apply({.name = "through", .cost = Cost("nll"), .fusion = Rule::robust},
                         {{"mean", {crowd.members.mean, {12, 2}}},
                          {"cov", crowd.members.cov},
                          {"group", crowd.group},
                          {"sender", sender}},
                         {"mean", "cov"});
  };
  const auto derivative = [&](double& value) {
    value += 1e-5;
    const double above = run().get<double>("cost")[11];
    value -= 2e-5;
    const double below = run().get<double>("cost")[11];
    value += 1e-5;
    return (above - below) / 2e-5;
  };
  const Results got = run();
  ASSERT_TRUE(std::isnan(got.get<double>("cost")[0]));
  ASSERT_GE(std::ranges::count_if(got.get<double>("cost"), [](double cost) { return std::isfinite(cost); }),
            8);
  for (std::size_t k = 2; k < 12; ++k) {
    if (std::isnan(got.get<double>("cost")[k])) continue;
    EXPECT_NEAR(got.get<double>("grad_mean")[2 * k], derivative(crowd.members.mean[2 * k]), 1e-7) << k;
    EXPECT_NEAR(got.get<double>("grad_cov")[4 * k + 3], derivative(crowd.members.cov[4 * k + 3]), 1e-7) << k;
  }
}

TEST_P(Robust, KeepsTheMembersThatTheReferenceKeeps) {
  for (const Crowd& crowd :
       {Crowd(100, 3, 3), Crowd(40, 9, 1), Crowd(20, 20, 10, 3), Crowd(50, 5, 1, 2), Crowd(10, 40, 1.3)}) {
    const auto want = reference.fuse(Rule::robust, crowd.members.estimates(), crowd.group);
    const auto got = fuse(crowd);
    EXPECT_EQ(got.member_status, want.member_status);
    EXPECT_TRUE(agree<double>(got.cov, want.cov, 100));
  }
}

FUSEGRAD_RUN_ON(Robust, FUSEGRAD_ALL_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
