/// The gate within groups, which measures few members in each round. The reference measures them all.
#include <cmath>
#include <numbers>
#include <random>

#include "tests/support/each_backend.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

class GateInGroups : public EachBackend {
 protected:
  template <class Real>
  static Fused<Real> gated(const Runtime& on, const Gaussians<Real>& members,
                           const std::vector<int>& angles = {}) {
    return on.fuse(Rule::information, members.estimates(), std::vector<Index>(members.size()),
                   {.angles = std::move(angles), .gate = 0.99});
  }
};

TEST_P(GateInGroups, SetsAsideAnOutlierOfAnySize) {
  in_both_precisions([&]<class Real>(Real) {
    for (const double far : {1e10, -1e20, 1e40, 1e155, 1e300, -1.7e308}) {
      for (int place = 0; place < 3; ++place) {
        Gaussians<Real> members{1, {0, 0, 0}, {1, 1, 1}};
        members.mean[place] = far;
        const Fused<Real> fused = gated(runtime, members);
        EXPECT_EQ(fused.member_status[place], Status::gated) << far;
        EXPECT_EQ(fused.mean, std::vector<double>{0}) << far;
      }
    }
  });
}

TEST_P(GateInGroups, GoesOnToSmallOutliersAfterHugeOnes) {
  in_both_precisions([&]<class Real>(Real) {
    Gaussians<Real> members{1, {1e300, 9, -1e200, 1e30, 1e30}, {0.5, 1, 1, 1, 1}};
    for (int k = 0; k < 60; ++k) members.add({k % 2 == 0 ? 0.5 : -0.5}, {1});
    const Fused<Real> fused = gated(runtime, members);
    EXPECT_EQ(row(fused.member_status, 0, 5), std::vector(5, Status::gated));
    EXPECT_EQ(fused.count[0], 60);
  });
}

TEST_P(GateInGroups, SetsAsideTheSameMembersAsMeasuringAllInEachRound) {
  if (GetParam() == "reference") GTEST_SKIP() << "it is the judge";
  for (unsigned seed = 0; seed < 12; ++seed) {
    const int dim = 1 + static_cast<int>(seed % 2);
    auto members = Sampler(seed, dim).draw<double>(90);
    std::mt19937 random(seed);
    const auto exponent = [&] { return std::uniform_real_distribution(0.0, 1.0)(random); };
    for (int member = 0; member < members.size(); ++member) {
      double& mean = members.mean[member * dim];
      const double scale = std::pow(10.0, seed % 3 == 0 ? -4 * exponent() : -1);
      for (int k = 0; k < dim * dim; ++k) members.cov[member * dim * dim + k] *= scale;
      if (member % 4 == 0) mean += seed < 6 ? 2 : std::pow(10.0, 8 * exponent());
      if (member % 11 == 0 && dim > 1) members.cov[member * dim * dim + 3] = kInf;
    }
    for (int copy = 0; copy < 12; ++copy) members.add_from(members, copy % 3);
    members.mean[5] = kNan;
    const auto want = gated(reference, members).member_status;
    EXPECT_GT(std::ranges::count(want, Status::gated), 10);
    EXPECT_EQ(gated(runtime, members).member_status, want) << seed;
  }
}

TEST_P(GateInGroups, SetsAsideAnOverconfidentHeadingBeforeItCanSplitTheOthers) {
  const Gaussians<> members{1, {0, 3.13, -3.13, 3.12, -3.12}, {1e-5, 1e-3, 1e-3, 1e-3, 1e-3}};
  const Fused<> fused = gated(runtime, members, {0});
  EXPECT_EQ(fused.count[0], 4);
  EXPECT_NEAR(std::abs(fused.mean[0]), std::numbers::pi, 1e-12);
}

TEST_P(GateInGroups, MeasuresAMemberBesideOneThatHoldsAllTheInformation) {
  const Gaussians<> members{1, {0, 1, -2}, {1e-18, 1, 1}};
  const std::vector<Index> group(3);
  const Results results = runtime.apply(
      {.name = "fuse", .fusion = Rule::information},
      {{"mean", {members.mean, {3, 1}}}, {"cov", members.cov}, {"group", group}}, {"member_nis"});
  EXPECT_TRUE(matches<double>(results.get<double>("member_nis"), {0.5, 1, 4}));
}

FUSEGRAD_RUN_ON(GateInGroups, FUSEGRAD_ALL_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
