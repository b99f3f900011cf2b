/// Channels with frames, motion, association and a published estimate.
#include <numbers>
#include <stdexcept>

#include <gmock/gmock.h>

#include "tests/node/fixture.hpp"

namespace fusegrad::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

auto near(double value) { return DoubleNear(value, 1e-12); }

InfoMessage at(double time, InfoMessage message) {
  message.time = time;
  return message;
}

class Moving : public NodeTest {
 protected:
  Moving() { node.step(true); }

  void add(ChannelCost cost, const ChannelSteps& steps) {
    cost.steps = std::make_shared<const ChannelSteps>(steps);
    node.add_neighbor("*", {"map"}, cost);
  }

  const ChannelSteps walk{.motion = {.model = "random-walk", .max_age = 10}, .process_noise = {1}};
};

TEST_F(Moving, MembersArePredictedToTheLatestTime) {
  add({.cost = Cost("trace"), .through = Rule::information, .publish_fused = true}, walk);
  receive({at(0, info("a", "x", {0})), at(1, info("b", "x", {3}))});
  const std::vector<Message> sent = wire->sent;
  // The variances are 2 and 1, so that of the fusion is 2/3.
  const auto replies = wire->take<GradientMessage>();
  ASSERT_EQ(replies.size(), 2);
  EXPECT_THAT(replies[0].gradient.cost, testing::Optional(near(2.0 / 3)));
  EXPECT_THAT(replies[0].grad_time, testing::Optional(near(-1.0 / 9)));
  const auto& fused = std::get<InfoMessage>(sent.back());
  EXPECT_EQ(std::pair(fused.receiver, fused.time), std::pair(Id("b"), std::optional(1.0)));
  EXPECT_THAT(fused.estimate.mean, ElementsAre(near(2)));
}

TEST_F(Moving, AMessageThatIsTooOldOrHasNoTimeIsRejected) {
  add({.cost = Cost("trace"), .through = Rule::information}, walk);
  receive({at(0, info("a", "x", {0})), at(11, info("b", "x", {3})), info("c", "x", {3})});
  EXPECT_THAT(wire->take<RejectedMessage>(),
              ElementsAre(testing::Field(&RejectedMessage::reason, Status::expired),
                          testing::Field(&RejectedMessage::reason, Status::malformed)));
}

TEST_F(Moving, AGradientComesBackInItsSendersOwnFrame) {
  add({.cost = Cost("quadratic")}, {.names = {"range", "bearing"}, .senders = {{"a", {.bias = {1, 0}}}}});
  InfoMessage message = info("a", "x", {3, 0});
  message.pose.mean = {5, 0, std::numbers::pi / 2};
  receive({message});  // The object is at (5, 2).
  const auto replies = wire->take<GradientMessage>();
  ASSERT_EQ(replies.size(), 1);
  EXPECT_THAT(replies[0].gradient.cost, testing::Optional(near(14.5)));
  EXPECT_THAT(replies[0].gradient.grad_mean, ElementsAre(near(2), near(-10)));
}

TEST_F(Moving, AssociationGroupsSendersOwnLabels) {
  node.add_neighbor("*", {"map"}, {.cost = Cost("trace"), .through = Rule::information, .associate = 0.999});
  receive({info("a", "1", {0}), info("a", "2", {50})});
  wire->sent.clear();
  receive({info("b", "1", {51}), info("b", "2", {-70})});
  const auto replies = wire->take<GradientMessage>();
  ASSERT_EQ(replies.size(), 2);
  EXPECT_THAT(replies[0].gradient.cost, testing::Optional(near(0.5)));
  EXPECT_THAT(replies[1].gradient.cost, testing::Optional(near(1)));
}

TEST_F(Moving, AssociationRejectsAMessageThatLacksAnAngle) {
  node.add_neighbor(
      "*", {"map"},
      {.cost = Cost("trace"), .through = Rule::information, .sensors = {.angles = {1}}, .associate = 0.999});
  receive({info("a", "1", {0}), info("b", "1", {0, 0})});
  EXPECT_EQ(std::pair(node.stats().gradients, node.stats().rejections), std::pair(1UL, 1UL));
}

TEST_F(Moving, AnAssociationThatFailsLosesOnlyItsOwnReplies) {
  const auto targets = std::make_shared<TargetTable>();
  targets->set("door", {{0}, {-1}});
  node.add_neighbor(
      "*", {"map"},
      {.cost = Cost("nll"), .targets = targets, .through = Rule::information, .associate = 0.999});
  node.add_neighbor("*", {"other"}, {.cost = Cost("nll")});
  receive({info("a", "1", {0})});
  EXPECT_EQ(std::pair(node.stats().gradients, node.stats().failed_calls), std::pair(1UL, 1UL));
  EXPECT_THAT(node.stats().last_failure, testing::HasSubstr("negative-variance"));
}

TEST_F(Moving, ASenderWithNoValueForAParameterIsRejected) {
  add({.cost = Cost("nll")}, {.names = {"x"},
                              .senders = {{"a", {.parameters = {{"k", 2}}}}},
                              .correct = "x = x / k",
                              .pose_senders = {"a", "b"}});
  receive({info("a", "1", {1}), info("b", "1", {1})});
  EXPECT_THAT(wire->take<RejectedMessage>(),
              ElementsAre(testing::Field(&RejectedMessage::reason, Status::unknown_sender)));
}

TEST_F(Moving, AssociationRefusesShards) {
  node = LossNode("loss", wire, {}, {.shards = 2});
  EXPECT_THROW(add({.cost = Cost("trace"), .through = Rule::information, .associate = 0.99}, {}),
               std::invalid_argument);
}

}  // namespace
}  // namespace fusegrad::test
