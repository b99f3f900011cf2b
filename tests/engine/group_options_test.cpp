/// A group's agreement, weights that the caller gives, and fusing within senders. declarations_test.cpp
/// checks their gradients.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/support/each_backend.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

Fusion equal_weights() { return {Rule::intersection, Weights::equal}; }

class GroupOptions : public EachBackend {
 protected:
  template <class Real>
  [[nodiscard]] Results apply(const Operation& operation, const Gaussians<Real>& members,
                              const std::vector<Index>& group, ArrayViews arrays,
                              const std::vector<std::string>& wrt = {}) const {
    arrays["mean"] = {members.mean, {group.size(), static_cast<std::size_t>(members.dim)}};
    arrays["cov"] = members.cov;
    arrays["group"] = group;
    return runtime.apply(operation, arrays, wrt);
  }
};

TEST_P(GroupOptions, AgreementIsTheChiSquaredOfTheResiduals) {
  const Gaussians<> members{1, {0, 1000, 5, kNan, 0, 3, 0, 1e300}, {1, 1, 1, 1, 1, 4, 1, 1}};
  const std::vector<Index> group{0, 0, 1, 2, 3, 3, 4, 4};
  const auto agreement = [&](const Fusion& fusion) {
    return runtime.fuse(fusion, members.estimates(), group).agreement;
  };
  for (const Fusion& fusion : {Fusion(Rule::information), equal_weights(), Fusion(Rule::intersection)}) {
    const std::vector<double> got = agreement(fusion);
    EXPECT_DOUBLE_EQ(got[0], 5e5);
    EXPECT_EQ(got[1], 0);
    EXPECT_TRUE(std::isnan(got[2]));
    EXPECT_NEAR(got[3], fusion == Rule::intersection ? 9.0 / 4 : 9.0 / 5, 1e-12);
    EXPECT_EQ(got[4], kInf);
  }
  EXPECT_TRUE(agreement(Rule::mixture).empty());
}

TEST_P(GroupOptions, AgreementIsAccurateFarFromTheOriginAndInLongGroups) {
  in_both_precisions([&]<class Real>(Real) {
    for (const int dim : {2, 5, 33}) {
      Sampler sampler(dim, dim, 100, 1e6);
      const std::vector<Index> group = sampler.groups({2, 9, dim < 33 ? 300 : 20});
      auto members = sampler.draw<Real>(static_cast<int>(group.size()));
      for (std::size_t k = 0; k < members.cov.size(); ++k)
        members.cov[k] /= static_cast<Real>(1 << (k / dim / dim % 7));
      const Fusion weighted(Rule::intersection, dim < 33 ? Weights::det : Weights::equal, 0.1);
      for (const Fusion& fusion : {Fusion(Rule::information), weighted}) {
        EXPECT_TRUE(agree<Real>(runtime.fuse(fusion, members.estimates(), group).agreement,
                                reference.fuse(fusion, members.estimates(), group).agreement, 100))
            << dim;
      }
    }
  });
}

TEST_P(GroupOptions, AReusedResultGetsItsNewAgreement) {
  const std::vector<Index> group(2);
  Gaussians<> members{1, {0, 2}, {1, 1}};
  Fused<> fused = runtime.fuse(Rule::information, members.estimates(), group);
  members.mean[1] = 4;
  runtime.fuse_into(Rule::information, members.estimates(), {group}, fused.spans());
  EXPECT_EQ(fused.agreement, std::vector<double>{8});
  runtime.fuse_into(Rule::average, members.estimates(), {group}, fused.spans());
  EXPECT_TRUE(std::isnan(fused.agreement[0]));
}

TEST_P(GroupOptions, DegreesOfFreedomCountTheAxesThatWereMeasuredAndUsed) {
  const Gaussians<> members{
      2, {0, 0, 1, kNan, kNan, 0, 1, 1}, {1, 0, 0, 1, 1, 0, 0, kInf, 1, 0, 0, 1, 1, 0, 0, 1}};
  const Results results =
      apply({.name = "fuse", .fusion = Rule::information}, members, {0, 0, 0, 2}, {}, {"freedom"});
  EXPECT_EQ(results.get<Index>("freedom"), (std::vector{1, 0, 0}));
}

TEST_P(GroupOptions, GivenWeightsAreScaledToSumToOneOverTheGoodMembers) {
  const Gaussians<> members{1, {0, 7, kNan, 9, 9, 9, 9}, {1, 2, 1, 1, 1, 1, 1}};
  const std::vector<double> weight{6, 2, 5, -1, kNan, 0, 0};
  const Results results = apply({.name = "fuse", .fusion = Rule::intersection}, members,
                                {0, 0, 0, 0, 0, 0, 1}, {{"member_weight", weight}}, {"weight", "agreement"});
  EXPECT_TRUE(matches<double>(results.get<double>("weight"), {0.75, 0.25, 0, 0, 0, 0, 0}));
  EXPECT_NEAR(results.get<double>("fused_mean")[0], 1, 1e-14);
  EXPECT_NEAR(results.get<double>("fused_cov")[0], 8.0 / 7, 1e-14);
  EXPECT_NEAR(results.get<double>("agreement")[0], 1 + 18 + 64, 1e-12);
  EXPECT_EQ(results.get<Status>("member_status"),
            (std::vector{Status::ok, Status::ok, Status::not_finite, Status::malformed, Status::not_finite,
                         Status::ok, Status::unobserved}));
}

TEST_P(GroupOptions, WithinEqualsTwoFusionsInARow) {
  constexpr int kSenders = 20;
  Sampler sampler(1, 3);
  std::vector<int> sizes(2 * kSenders);
  for (std::size_t subgroup = 0; subgroup < sizes.size(); ++subgroup)
    sizes[subgroup] = 4 + static_cast<int>(subgroup * subgroup % 19);
  const std::vector<Index> subgroup_of = sampler.groups(sizes);
  const auto members = sampler.draw<double>(static_cast<int>(subgroup_of.size()));
  std::vector<Index> group;
  std::vector<Index> sender;
  for (const Index subgroup : subgroup_of) {
    group.push_back(subgroup / kSenders);
    sender.push_back(subgroup % kSenders * 100'000'000);
  }
  std::vector<Index> group_of_subgroup(sizes.size());
  std::fill(group_of_subgroup.begin() + kSenders, group_of_subgroup.end(), 1);

  for (const RuleInfo& within : rules()) {
    const auto subgroups = runtime.fuse(within.rule == Rule::intersection ? equal_weights() : within.rule,
                                        members.estimates(), subgroup_of);
    for (const Fusion& fusion :
         {Fusion(Rule::mixture), Fusion(Rule::information), Fusion(Rule::intersection, Weights::det, 0.1)}) {
      const auto want = runtime.fuse<double>(fusion, {3, subgroups.mean, subgroups.cov}, group_of_subgroup);
      const Results got = apply({.name = "fuse", .fusion = fusion, .within = within.rule}, members, group,
                                {{"sender", sender}}, {"agreement"});
      EXPECT_TRUE(agree<double>(got.get<double>("fused_mean"), want.mean, 100)) << within.name;
      EXPECT_TRUE(agree<double>(got.get<double>("fused_cov"), want.cov, 100)) << within.name;
      EXPECT_TRUE(want.agreement.empty() || agree<double>(got.get<double>("agreement"), want.agreement, 100));
      EXPECT_EQ(got.get<Index>("count")[1],
                std::reduce(subgroups.count.begin() + kSenders, subgroups.count.end()));
    }
  }
}

TEST_P(GroupOptions, WithinTakesSendersThatEachLackAnAxis) {
  in_both_precisions([&]<class Real>(Real) {
    Gaussians<Real> members{2};
    for (const double x : {1, 3}) members.add({x, kNan}, {2, 0, 0, kInf});
    members.add({kNan, 5}, {kInf, 0, 0, 4});
    const std::vector<Index> sender{0, 0, 1};
    const Results got = apply({.name = "through",
                               .cost = Cost("quadratic"),
                               .fusion = Rule::information,
                               .within = Rule::intersection},
                              members, {0, 0, 0}, {{"sender", sender}}, {"mean"});
    EXPECT_TRUE(matches<Real>(got.get<Real>("cost"), {14.5, 14.5, 14.5}));
    EXPECT_TRUE(matches<Real>(got.get<Real>("grad_mean"), {1, 0, 1, 0, 0, 5}));
  });
}

TEST_P(GroupOptions, WithinGatesMessagesAndThenSenders) {
  const Gaussians<> members{1, {kNan, 0, 0, 50, 0, 0, 90, 90}, std::vector<double>(8, 1)};
  const std::vector<Index> sender{0, 0, 0, 0, 1, 2, 3, 3};
  const std::vector want{Status::not_finite, Status::ok, Status::ok,    Status::gated,
                         Status::ok,         Status::ok, Status::gated, Status::gated};
  Operation operation{
      .name = "fuse", .fusion = equal_weights(), .sensors = {.gate = 0.99}, .within = Rule::intersection};
  const Results fused =
      apply(operation, members, std::vector<Index>(8), {{"sender", sender}}, {"weight", "freedom"});
  EXPECT_EQ(fused.get<Status>("member_status"), want);
  EXPECT_EQ(fused.get<Index>("count")[0], 4);
  EXPECT_EQ(fused.get<Index>("freedom")[0], 2);
  EXPECT_TRUE(matches<double>(fused.get<double>("weight"), {0, 1.0 / 6, 1.0 / 6, 0, 1.0 / 3, 1.0 / 3, 0, 0}));

  operation.name = "through";
  operation.cost = Cost("nll");
  const Results through = apply(operation, members, std::vector<Index>(8), {{"sender", sender}}, {"cov"});
  EXPECT_EQ(through.get<Status>("status"), want);
  for (std::size_t k = 0; k < want.size(); ++k) {
    EXPECT_EQ(std::isnan(through.get<double>("cost")[k]), want[k] != Status::ok);
    EXPECT_EQ(std::isnan(through.get<double>("grad_cov")[k]), want[k] != Status::ok);
  }
}

TEST_P(GroupOptions, RefusesOptionsThatDoNotGoTogether) {
  const Gaussians<> one{1, {0}, {1}};
  const std::vector<Index> sender{0};
  const auto refuses = [&](const Operation& operation, const ArrayViews& arrays, const char* words) {
    expect_refusal([&] { return apply(operation, one, {0}, arrays); }, words);
  };
  refuses({.name = "fuse", .fusion = Rule::average, .within = Rule::average}, {}, "within needs sender");
  refuses({.name = "fuse", .fusion = Rule::average}, {{"sender", sender}}, "no rule for within");
  refuses({.name = "fuse", .fusion = Rule::information}, {{"member_weight", one.cov}}, "only intersection");
  refuses({.name = "fuse", .fusion = Fusion(Rule::intersection, Weights::det, 0.1)},
          {{"member_weight", one.cov}}, "smoothing");
  refuses({.name = "fuse", .fusion = Rule::intersection, .within = Rule::average},
          {{"member_weight", one.cov}, {"sender", sender}}, "cannot be combined");
}

FUSEGRAD_RUN_ON(GroupOptions, FUSEGRAD_ALL_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
