/// Who is admitted, and how much each may keep.
#include <gmock/gmock.h>

#include "tests/node/fixture.hpp"

namespace fusegrad::test {
namespace {

class Limits : public NodeTest {
 protected:
  void start(const LossNodeOptions& options, const ChannelCost& cost = {.cost = Cost("quadratic")}) {
    node = LossNode("loss", wire, {}, options);
    node.add_neighbor(Id(kAnyNeighbor), {"map"}, cost);
  }

  std::vector<std::string> answered() {
    std::vector<std::string> pairs;
    for (const GradientMessage& reply : wire->take<GradientMessage>())
      pairs.push_back(reply.receiver + reply.object);
    return pairs;
  }
};

TEST_F(Limits, AnyoneIsAdmittedAndToldTheModeUpToABound) {
  start({.max_neighbors = 2});
  receive({info("a", "1", {1}), info("a", "2", {1}), info("b", "1", {1}), info("c", "1", {1})});
  EXPECT_THAT(wire->take<ControlMessage>(),
              testing::ElementsAre(ControlMessage{"loss", "a", Id(kNilUuid), ControlCommand::uui},
                                   ControlMessage{"loss", "b", Id(kNilUuid), ControlCommand::uui}));
  node.step(true);
  EXPECT_THAT(answered(), testing::ElementsAre("a1", "a2", "b1"));
  EXPECT_EQ(node.stats().unknown_sender, 1);
}

TEST_F(Limits, ANeighboursOwnChannelOutranksAnyones) {
  start({});
  node.add_neighbor("a", {"map"}, {.cost = Cost("quadratic"), .weight = 10});
  receive({info("b", "1", {1})});
  node.add_neighbor("*", {"map"}, {.cost = Cost("quadratic"), .weight = 2});
  const auto targets = std::make_shared<TargetTable>();
  targets->set("1", {.mean = {-2}});
  node.set_target({"map"}, targets);
  receive({info("a", "1", {1}), info("c", "1", {1})}, true);
  std::vector<double> gradients;
  for (const GradientMessage& reply : wire->take<GradientMessage>())
    gradients.push_back(reply.gradient.grad_mean[0]);
  EXPECT_THAT(gradients, testing::ElementsAre(30, 6, 6));
}

TEST_F(Limits, OneSenderCannotTakeAllTheRoom) {
  start({.max_pairs = 4, .max_pairs_per_sender = 2});
  const std::vector<double> large(16);  // Over two kilobytes with its covariance
  receive({info("a", "1", {1}), info("a", "2", {1}), info("a", "3", {1}), info("a", "1", {1}, 2),
           info("b", "0", large), info("b", "1", {1}), info("b", "1", large, 2), info("c", "1", {1}),
           info("d", "1", {1})},
          true);
  EXPECT_THAT(answered(), testing::ElementsAre("a1", "a2", "b1", "c1"));
  EXPECT_EQ(node.stats().over_limit, 4);
  receive({info("a", "3", {1})});
  EXPECT_THAT(answered(), testing::ElementsAre("a3"));
}

TEST_F(Limits, HoldForWhatGroupsRememberUntilItExpires) {
  std::chrono::steady_clock::time_point now;
  start({.clock = [&] { return now; }, .max_pairs_per_sender = 1},
        {.cost = Cost("nll"), .through = Rule::average});
  receive({info("a", "1", {1})}, true);
  receive({info("a", "2", {1}), info("b", "2", {1})});
  EXPECT_THAT(answered(), testing::ElementsAre("a1", "b2"));
  EXPECT_EQ(node.stats().unremembered, 1);
  now += std::chrono::minutes(1);
  receive({info("a", "2", {1})});
  EXPECT_THAT(answered(), testing::ElementsAre("a2"));
}

TEST_F(Limits, AnEstimateAboveTheLargestDimensionIsRejected) {
  start({.max_dim = 1});
  receive({info("a", "1", {1, 2})}, true);
  EXPECT_EQ(std::get<RejectedMessage>(wire->sent.back()).reason, Status::dimension_mismatch);
}

TEST_F(Limits, AFirstMemberOfTheWrongSizeDoesNotSpoilAGroupThatHasATarget) {
  const auto targets = std::make_shared<TargetTable>();
  targets->set("1", {.mean = {0, 0}});
  start({}, {.cost = Cost("nll"), .targets = targets, .through = Rule::information});
  receive({info("a", "1", {1}), info("b", "1", {1, 2})}, true);
  EXPECT_THAT(answered(), testing::ElementsAre("b1"));
  EXPECT_EQ(node.stats().rejections, 1);
}

TEST_F(Limits, AShardDropsTheObjectsOfOthers) {
  start({.shard = 2, .shards = 4});
  receive({info("a", "123456789", {1}), info("a", "", {1})}, true);
  EXPECT_THAT(answered(), testing::ElementsAre("a123456789"));
  EXPECT_EQ(node.stats().misrouted, 1);
}

TEST_F(Limits, AnExpressionRejectsWhatItCannotTakeAndKeepsEachDefault) {
  const auto targets = std::make_shared<TargetTable>();
  targets->set("*", {.mean = {0}});
  targets->set("bare", {.mean = {0, 0}});
  targets->set("full", {.mean = {0, 0}, .cov = {4, 0, 0, 4}});
  for (const auto& through : {std::optional<Fusion>(), std::optional<Fusion>(Rule::average)}) {
    start({}, {.cost = compile("quadratic + m[1] + trace(T)"), .targets = targets, .through = through});
    receive({info("a", "bare", {4, 0}), info("a", "full", {4, 0}), info("a", "line", {4})}, true);
    EXPECT_EQ(std::get<RejectedMessage>(wire->sent.back()).reason, Status::dimension_mismatch);
    const auto replies = wire->take<GradientMessage>();
    ASSERT_EQ(replies.size(), 2);
    EXPECT_EQ(replies[0].gradient.cost, 8);
    EXPECT_EQ(replies[1].gradient.cost, 2 + 8);
  }
}

}  // namespace
}  // namespace fusegrad::test
