/// What a node answers.
#include <cmath>
#include <stdexcept>

#include <gmock/gmock.h>

#include "tests/node/fixture.hpp"

namespace fusegrad::test {
namespace {

using Values = std::vector<double>;
using Channels = NodeTest;

TEST_F(Channels, AnswerWithTheWeightedCostAndNameWhatTheyAnswer) {
  const auto targets = std::make_shared<TargetTable>();
  targets->set("door", {.mean = {1, 1}, .cov = {2, 0, 0, 2}});
  node.add_neighbor("a", {"map", Mode::past}, {.cost = Cost("kl"), .targets = targets, .weight = 4});
  InfoMessage message = info("a", "door", {3, 1}, 7);
  message.epoch = 2;
  receive({message}, true);

  const auto replies = wire->take<GradientMessage>();
  ASSERT_EQ(replies.size(), 1);
  EXPECT_EQ(static_cast<const Reply&>(replies[0]), (Reply{"loss", "a", "door", {"map", Mode::past}, 7, 2}));
  EXPECT_DOUBLE_EQ(replies[0].gradient.cost.value_or(0), 2 + 4 * std::log(2));
  EXPECT_THAT(replies[0].gradient.grad_mean, testing::Pointwise(testing::DoubleEq(), Values{4, 0}));
  EXPECT_THAT(replies[0].gradient.grad_cov, testing::Pointwise(testing::DoubleEq(), Values{-1, 0, 0, -1}));
}

TEST_F(Channels, ShareOneBatchForEachDimension) {
  const auto with_cov = std::make_shared<TargetTable>();
  const auto without_cov = std::make_shared<TargetTable>();
  with_cov->set("line", {.mean = {1}, .cov = {4}});
  with_cov->set("plane", {.mean = {1, 1}, .cov = {4, 0, 0, 4}});
  without_cov->set("line", {.mean = {1}});
  without_cov->set("plane", {.mean = {1, 1}});
  std::vector<Message> messages;
  for (const Id sender : {"a", "b", "c"}) {
    node.add_neighbor(sender, {"with"}, {.cost = Cost("quadratic"), .targets = with_cov});
    node.add_neighbor(sender, {"without"}, {.cost = Cost("quadratic"), .targets = without_cov});
    node.add_neighbor(sender, {"origin"}, {.cost = Cost("quadratic"), .weight = 2});
    node.add_neighbor(sender, {"likely"}, {.cost = Cost("nll"), .targets = without_cov});
    messages.emplace_back(info(sender, "line", {9}));
    messages.emplace_back(info(sender, "plane", {9, 0}));
  }
  receive(messages, true);

  EXPECT_EQ(node.stats().batches, 2);
  const auto replies = wire->take<GradientMessage>();
  ASSERT_EQ(replies.size(), 24);
  const Values by_channel{2, 8, 18, 8};
  for (std::size_t i = 0; i < replies.size(); ++i)
    EXPECT_EQ(replies[i].gradient.grad_mean[0], by_channel[i % 4]);
}

TEST_F(Channels, RejectABadEstimateWithItsReason) {
  const auto targets = std::make_shared<TargetTable>();
  for (const Id object : {"good", "nan", "wide", "ragged"}) targets->set(object, {.mean = {0}});
  node.add_neighbor("a", {"map"}, {.cost = Cost("nll"), .targets = targets});
  InfoMessage ragged = info("a", "ragged", {1});
  ragged.estimate.cov.push_back(0);
  receive({info("a", "nan", {NAN}), info("a", "wide", {1, 2}), info("a", "good", {1}), info("a", "lost", {1}),
           ragged, info("a", "vast", Values(kMaxDim + 1))},
          true);

  std::vector<Status> reasons;
  for (const auto& reply : wire->take<RejectedMessage>()) reasons.push_back(reply.reason);
  EXPECT_EQ(reasons, (std::vector{Status::not_finite, Status::dimension_mismatch, Status::no_target,
                                  Status::malformed, Status::malformed}));
  EXPECT_EQ(node.stats().gradients, 1);
  EXPECT_EQ(node.stats().rejections, 5);
}

TEST_F(Channels, GiveAFunctionTheEstimateUnscreenedAndOmitWhatItLacks) {
  node.add_neighbor("a", {"mean only"}, {.cost = echo});
  node.add_neighbor("a", {"all"},
                    {.cost = [](const Estimate& x) { return Gradient(1, x.mean, x.cov); }, .weight = 2});
  InfoMessage message = info("a", "x", {3});
  message.estimate.cov = {-1};
  receive({message}, true);

  const auto replies = wire->take<GradientMessage>();
  ASSERT_EQ(replies.size(), 2);
  EXPECT_EQ(replies[0].gradient, Gradient(Values{3}));
  EXPECT_EQ(replies[1].gradient, Gradient(2, {6}, {-2}));
}

TEST_F(Channels, LoseOnlyTheReplyOfAFunctionThatThrows) {
  const auto picky = [](const Estimate& x) {
    if (x.mean[0] == 1) throw 42;
    if (x.mean[0] == 2) throw std::domain_error("out of range");
    return x.mean;
  };
  node.add_neighbor("a", {"picky"}, {.cost = picky});
  node.add_neighbor("a", {"built-in"}, {.cost = Cost("quadratic")});
  receive({info("a", "x", {1}), info("a", "y", {2}), info("a", "z", {3})}, true);

  std::vector<std::string> answered;
  for (const auto& reply : wire->take<GradientMessage>())
    answered.push_back(reply.object + " " + reply.channel.name);
  EXPECT_THAT(answered, testing::ElementsAre("x built-in", "y built-in", "z picky", "z built-in"));
  EXPECT_EQ(node.stats().failed_calls, 2);
  EXPECT_EQ(node.stats().last_failure, "channel 'picky', sender 'a', object 'y': out of range");
}

TEST_F(Channels, NeverSendANanOrAGradientOfTheWrongSize) {
  node.add_neighbor("a", {"nan"}, {.cost = [](const Estimate&) { return Values{NAN}; }});
  node.add_neighbor("a", {"long"}, {.cost = [](const Estimate&) { return Values{1, 2}; }});
  node.add_neighbor("a", {"heavy"}, {.cost = Cost("quadratic"), .weight = 1e308});
  receive({info("a", "x", {10})}, true);

  const auto replies = wire->take<RejectedMessage>();
  ASSERT_EQ(replies.size(), 3);
  EXPECT_EQ(replies[0].reason, Status::not_finite);
  EXPECT_EQ(replies[1].reason, Status::dimension_mismatch);
  EXPECT_EQ(replies[2].reason, Status::not_finite);
}

TEST_F(Channels, MayBeReplacedByTheirOwnFunction) {
  const auto once = [this](const Estimate& x) {
    node.add_neighbor("a", {"c"}, {.cost = echo, .weight = 10});
    return x.mean;
  };
  node.add_neighbor("a", {"c"}, {.cost = once});
  receive({info("a", "x", {1}), info("a", "y", {2})}, true);
  receive({info("a", "x", {3})});

  Values gradients;
  for (const auto& reply : wire->take<GradientMessage>()) gradients.push_back(reply.gradient.grad_mean[0]);
  EXPECT_EQ(gradients, (Values{1, 2, 30}));
}

TEST_F(Channels, ThatMakeNoSenseAreRefusedAndAddNoNeighbour) {
  EXPECT_THROW(node.add_neighbor("a", {"c", Mode::probe}, {}), std::invalid_argument);
  EXPECT_THROW(node.add_neighbor("a", {"c"}, {.cost = CostFunction()}), std::invalid_argument);
  EXPECT_THROW(node.add_neighbor("a", {"c"}, {.cost = echo, .weight = NAN}), std::invalid_argument);
  EXPECT_THROW(node.add_neighbor("a", {"c"}, {.cost = echo, .targets = std::make_shared<TargetTable>()}),
               std::invalid_argument);
  node.step(true);
  EXPECT_TRUE(wire->sent.empty());
}

TEST_F(Channels, CanComeWithTheConstructorAndWorkInFloat32) {
  node = LossNode("loss", wire, {{"quiet"}, {"a", {{{"c"}, {.cost = Cost("quadratic")}}}}},
                  {.precision = Precision::f32});
  receive({info("a", "x", {0.1}), info("quiet", "x", {1})}, true);
  ASSERT_EQ(wire->sent.size(), 3);
  EXPECT_EQ(std::get<ControlMessage>(wire->sent[0]).receiver, "quiet");
  EXPECT_EQ(std::get<GradientMessage>(wire->sent[2]).gradient.grad_mean, Values{0.1F});
}

TEST(ATargetTable, PrefersTheObjectAndThenTheSender) {
  TargetTable targets;
  EXPECT_EQ(targets.find("a", "x"), nullptr);
  targets.set("*", {.mean = {1}});
  targets.set("a", "*", {.mean = {2}});
  targets.set("x", {.mean = {3}});
  targets.set("b", "x", {.mean = {4}});
  EXPECT_EQ(targets.find("b", "y")->mean[0], 1);
  EXPECT_EQ(targets.find("a", "y")->mean[0], 2);
  EXPECT_EQ(targets.find("a", "x")->mean[0], 3);
  EXPECT_EQ(targets.find("b", "x")->mean[0], 4);
  EXPECT_THROW(targets.set("x", {.mean = {1, 2}, .cov = {1, 1}}), std::invalid_argument);
}

}  // namespace
}  // namespace fusegrad::test
