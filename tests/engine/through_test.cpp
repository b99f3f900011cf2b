#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "tests/support/each_backend.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {
namespace {

std::vector<Fusion> every_fusion() {
  return {Rule::average,
          Rule::mixture,
          Rule::sample,
          Rule::information,
          {Rule::intersection, Weights::equal},
          {Rule::intersection, Weights::det},
          {Rule::intersection, Weights::trace},
          {Rule::intersection, Weights::det, 0.01},
          {Rule::intersection, Weights::trace, 0.01}};
}

class Through : public EachBackend {
 protected:
  /// Moves every member of one group at once, and compares the cost's derivative with the gradients.
  void expect_exact(const Cost& cost, const Fusion& fusion, const Gaussians<>& members,
                    const Sensors& sensors = {}) {
    constexpr double kStep = 1e-5;
    Sampler sampler(7, members.dim);
    const auto target = sampler.draw<double>(1, 2);
    const auto direction = sampler.draw<double>(members.size(), 2);
    const auto at = [&](double step) {
      Gaussians<> moved = members;
      for (std::size_t k = 0; k < moved.mean.size(); ++k) moved.mean[k] += step * direction.mean[k];
      for (std::size_t k = 0; k < moved.cov.size(); ++k) moved.cov[k] += step * direction.cov[k];
      return runtime.gradients_through(cost, fusion, moved.estimates(), std::vector<Index>(members.size()),
                                       target.targets(), sensors);
    };
    const auto gradients = at(0);
    ASSERT_EQ(gradients.cost, std::vector(members.size(), gradients.cost[0]));
    const double derivative =
        std::inner_product(direction.mean.begin(), direction.mean.end(), gradients.grad_mean.begin(), 0.0) +
        std::inner_product(direction.cov.begin(), direction.cov.end(), gradients.grad_cov.begin(), 0.0);
    EXPECT_NEAR((at(kStep).cost[0] - at(-kStep).cost[0]) / (2 * kStep), derivative,
                1e-6 * (1 + std::abs(derivative)))
        << cost.info().name << " through rule " << static_cast<int>(fusion.rule) << ", weights "
        << static_cast<int>(fusion.weights) << ", smoothing " << fusion.smoothing << ", d = " << members.dim
        << ", " << members.size() << " members";
  }
};

TEST_P(Through, IsTheDerivativeOfTheGroupsCost) {
  for (const auto& [dim, size] : {std::pair(1, 3), {2, 4}, {2, 40}, {2, 129}, {3, 5}, {7, 9}, {33, 2}}) {
    const auto members = Sampler(size, dim).draw<double>(size);
    for (const Fusion& fusion : every_fusion()) {
      if (dim <= fusion.max_dim()) expect_exact(Cost("nll"), fusion, members);
    }
    expect_exact(Cost("disagreement"), Rule::information, members);
  }
}

TEST_P(Through, IsExactForEveryCost) {
  const auto members = Sampler(3, 3).draw<double>(4);
  for (const CostInfo& info : costs())
    expect_exact(Cost(info.name), info.of_group ? Rule::information : Rule::intersection, members);
}

TEST_P(Through, IsExactAcrossTheSeamOfAnAngle) {
  auto members = Sampler(1, 2).draw<double>(4);
  for (int n = 0; n < 4; ++n) members.mean[2 * n + 1] = n % 2 == 0 ? 3 - 0.1 * n : -2.5;
  for (const Fusion& fusion : every_fusion()) expect_exact(Cost("nll"), fusion, members, {.angles = {1}});
}

TEST_P(Through, GivesAnUnmeasuredAxisNoGradient) {
  auto members = Sampler(1, 2).draw<double>(3);
  members.cov[3] = kInf;
  expect_exact(Cost("disagreement"), Rule::information, members);
  expect_exact(Cost("kl"), {Rule::intersection, Weights::det, 0.1}, members);
  members.mean[1] = kNan;
  const auto got =
      runtime.gradients_through(Cost("kl"), Rule::intersection, members.estimates(), std::vector<Index>(3));
  EXPECT_EQ(got.status[0], Status::ok);
  EXPECT_EQ((std::vector{got.grad_mean[1], got.grad_cov[1], got.grad_cov[3]}), std::vector<double>(3));
}

TEST_P(Through, HoldsTiedWeightsFixed) {
  for (const int size : {2, 4, 200}) {
    auto members = Sampler(size, 2).draw<double>(size);
    for (std::size_t k = 4; k < members.cov.size(); ++k) members.cov[k] = members.cov[k % 4];
    const auto through = [&](Weights weights) {
      return runtime.gradients_through(Cost("nll"), {Rule::intersection, weights}, members.estimates(),
                                       std::vector<Index>(size));
    };
    const auto tied = through(Weights::det);
    const auto equal = through(Weights::equal);
    for (std::size_t k = 0; k < tied.grad_cov.size(); ++k)
      ASSERT_NEAR(tied.grad_cov[k], equal.grad_cov[k], 1e-12) << size;
  }
}

TEST_P(Through, GivesEachMemberItsOwnFaultOrItsGroups) {
  const Gaussians<> members{1, {1, kNan, 3, 4, 5, 5}, {1, 1, 1, 1, 1, 1}};
  const auto got = runtime.gradients_through(Cost("nll"), Rule::sample, members.estimates(),
                                             std::vector<Index>{0, 0, 0, 1, 3, 3});
  EXPECT_EQ(got.status, (std::vector{Status::ok, Status::not_finite, Status::ok, Status::too_few,
                                     Status::not_positive_definite, Status::not_positive_definite}));
  EXPECT_TRUE(all_nan<double>({got.cost[1], got.grad_mean[3], got.grad_cov[4]}));
}

TEST_P(Through, EqualsPullingBackTheCostsOwnGradients) {
  const Gaussians<> members{2, {1, 2, -1, 0, 3, 3}, {1, 0, 0, 8, 8, 0, 0, 1, 2, 1, 1, 4}};
  const std::vector<Index> group(3);
  for (const Fusion& fusion : every_fusion()) {
    const auto fused = runtime.fuse(fusion, members.estimates(), group);
    auto loss = runtime.gradients<double>(Cost("kl"), {2, fused.mean, fused.cov});
    loss.grad_cov[1] += std::exchange(loss.grad_cov[2], 0);  // Only the symmetric part counts.
    const auto pulled_back =
        runtime.pull_back<double>(fusion, members.estimates(), group, {loss.grad_mean, loss.grad_cov});
    const auto through = runtime.gradients_through(Cost("kl"), fusion, members.estimates(), group);
    EXPECT_TRUE(pulled_back.cost.empty());
    EXPECT_TRUE(matches<double>(pulled_back.grad_mean, through.grad_mean));
    EXPECT_TRUE(matches<double>(pulled_back.grad_cov, through.grad_cov));
  }
}

TEST_P(Through, GivesAGroupTheSameBitsAloneOrAmongOthersOnAnyThreads) {
  RuntimeOptions single = options;
  single.threads = 1;
  std::vector<int> sizes{3, 1, 9, 10, 0, 60, 2, 17};
  sizes.resize(GetParam() == "reference" ? 8 : 150, 4);
  in_both_precisions([&]<class Real>(Real) {
    Sampler sampler(1, 3);
    const std::vector<Index> group = sampler.groups(sizes);
    const auto members = sampler.draw<Real>(static_cast<int>(group.size()));
    const Sensors sensors{.angles = {2}, .gate = 0.999999};
    for (const Fusion& fusion : every_fusion()) {
      const auto together =
          runtime.gradients_through(Cost("kl"), fusion, members.estimates(), group, {}, sensors);
      for (const Index id : {0, 1, 2, 3, 5, 7}) {
        Gaussians<Real> own{3};
        std::vector<int> places;
        for (int i = 0; i < members.size(); ++i) {
          if (group[i] == id) own.add_from(members, places.emplace_back(i));
        }
        const auto alone = Runtime(single).gradients_through(Cost("kl"), fusion, own.estimates(),
                                                             std::vector<Index>(own.size()), {}, sensors);
        for (int k = 0; k < own.size(); ++k)
          ASSERT_TRUE(same_item(together, places[k], alone, k, 3)) << "group " << id;
      }
    }
  });
}

/// Six groups of 3 at d = 2. The second has a bad member, the third an unmeasured axis, the fourth no member
/// that measures y, and the fifth a gradient that overflows.
Gaussians<> groups_with_faults() {
  auto members = Sampler(1, 2).draw<double>(18);
  members.cov[4 * 4] = -1;
  for (const int member : {6, 9, 10, 11}) {
    members.mean[2 * member + 1] = kNan;
    members.cov[4 * member + 3] = kInf;
  }
  for (const int member : {12, 13}) {
    std::ranges::copy(std::vector{1e-200, 0.0, 0.0, 1.0}, members.cov.begin() + 4 * member);
    members.mean[2 * member] = 1e30;
  }
  return members;
}

TEST_P(Through, KeepsTheFaultsOfTheClosedFormOfNllToTheirOwnMembers) {
  const auto members = groups_with_faults();
  std::vector<Index> group(members.size());
  for (int member = 0; member < members.size(); ++member) group[member] = member / 3;
  const auto got = runtime.gradients_through(Cost("nll"), Rule::information, members.estimates(), group);

  std::vector<Status> expected(members.size(), Status::ok);
  expected[4] = Status::negative_variance;
  std::fill_n(expected.begin() + 9, 3, Status::unobserved);
  // A GPU has no closed form. There the gradient overflows at the fused estimate, which the whole group
  // shares.
  std::fill_n(expected.begin() + 12, GetParam().ends_with("gpu") ? 3 : 2, Status::not_finite);
  EXPECT_EQ(got.status, expected);
  EXPECT_TRUE(all_nan<double>({got.cost[4], got.grad_mean[2 * 9], got.cost[12], got.grad_cov[4 * 13 + 3]}));
  EXPECT_EQ((std::vector{got.grad_mean[2 * 6 + 1], got.grad_cov[4 * 6 + 3]}), std::vector<double>(2));

  for (const std::vector<int>& places : {std::vector{0, 1, 2}, {3, 5}, {6, 7, 8}, {15, 16, 17}}) {
    Gaussians<> own{2};
    for (const int place : places) own.add_from(members, place);
    const auto alone = runtime.gradients_through(Cost("nll"), Rule::information, own.estimates(),
                                                 std::vector<Index>(own.size()));
    for (int k = 0; k < own.size(); ++k) EXPECT_TRUE(same_item(got, places[k], alone, k, 2)) << places[k];
  }
}

TEST_P(Through, KeepsTheSameFaultsInLongGroups) {
  constexpr int kCopies = 50;
  const auto few = groups_with_faults();
  Gaussians<> members{2};
  std::vector<Index> group;
  for (int member = 0; member < kCopies * few.size(); ++member) {
    members.add_from(few, member % few.size());
    group.push_back(member % few.size() / 3);
  }
  const auto once = runtime.gradients_through(Cost("nll"), Rule::information, few.estimates(),
                                              std::span(group).first(few.size()));
  const auto got = runtime.gradients_through(Cost("nll"), Rule::information, members.estimates(), group);
  for (int member = 0; member < members.size(); ++member) {
    ASSERT_EQ(got.status[member], once.status[member % few.size()]) << member;
    EXPECT_EQ(std::isnan(got.cost[member]), got.status[member] != Status::ok) << member;
    EXPECT_EQ(std::isnan(got.grad_cov[4 * member]), got.status[member] != Status::ok) << member;
  }
  EXPECT_EQ((std::vector{got.grad_mean[2 * 6 + 1], got.grad_cov[4 * 6 + 3]}), std::vector<double>(2));
}

TEST_P(Through, FindsSortedGroupsOfAnySizes) {
  for (const std::vector<Index>& group : {std::vector{0, 0, 1, 1, 2, 2},
                                          {0, 0, 1, 1, 1, 2},
                                          {0, 0, 1, 2, 2, 2},
                                          {0, 0, 2, 2, 3, 3},
                                          {0, 0, 1, 1, 5, 5},
                                          {2, 2, 2, 3, 6, 6}}) {
    const auto members = Sampler(1, 2).draw<double>(6);
    const auto fused = runtime.fuse(Rule::information, members.estimates(), group);
    for (Index number = 0; number <= group.back(); ++number)
      EXPECT_EQ(fused.count.at(number), std::ranges::count(group, number));
  }
}

TEST_P(Through, FindsTheOneMemberThatIsOutOfOrder) {
  const auto members = Sampler(1, 2).draw<double>(140);
  for (const int stray : {1, 2, 63, 64, 65, 128, 129, 139}) {
    std::vector<Index> group(members.size(), 1);
    group[stray] = 0;
    const auto got = runtime.gradients_through(Cost("nll"), Rule::information, members.estimates(), group);
    EXPECT_EQ(std::ranges::count(got.cost, got.cost[stray]), 1) << stray;
    EXPECT_EQ(std::ranges::count(got.cost, got.cost[0]), 139) << stray;
  }
}

FUSEGRAD_RUN_ON(Through, FUSEGRAD_ALL_BACKENDS);

}  // namespace
}  // namespace fusegrad::test
