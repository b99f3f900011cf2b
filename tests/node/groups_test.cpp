/// Channels that work through a rule, and targets that change.
#include <stdexcept>

#include "tests/node/fixture.hpp"

namespace fusegrad::test {
namespace {

using namespace std::chrono_literals;
using Values = std::vector<double>;

class Groups : public NodeTest {
 protected:
  Groups() {
    node = LossNode("loss", wire, {}, {.clock = [this] { return now; }});
    node.step(true);
  }

  void add_both(const ChannelCost& cost) {
    for (const Id id : {"a", "b"}) node.add_neighbor(id, {"map"}, cost);
  }

  Values answers(std::vector<Message> messages) {
    receive(std::move(messages));
    Values gradients;
    for (const auto& reply : wire->take<GradientMessage>()) gradients.push_back(reply.gradient.grad_mean[0]);
    return gradients;
  }

  std::chrono::steady_clock::time_point now;
};

TEST_F(Groups, FormFromSendersOutOfStepUntilTheirEstimatesExpire) {
  add_both({.cost = Cost("quadratic"), .through = Rule::average});
  EXPECT_EQ(answers({info("a", "x", {2})}), Values{2});
  now += 30s;
  EXPECT_EQ(answers({info("b", "x", {6})}), Values{2});  // Half of the average, 4
  now += 1s;
  EXPECT_EQ(answers({info("b", "x", {6}, 2)}), Values{6});
  EXPECT_EQ(node.stats().remembered, 1);
}

TEST_F(Groups, TakeTheirDimensionFromTheFirstValidMember) {
  add_both({.cost = Cost("quadratic"), .through = Rule::information});
  InfoMessage bad = info("a", "x", {0, 0});
  bad.estimate.cov = {-1, 0, 0, -1};
  receive({bad});
  EXPECT_EQ(wire->take<RejectedMessage>().at(0).reason, Status::negative_variance);
  EXPECT_EQ(answers({info("b", "x", {6})}), Values{6});
}

TEST_F(Groups, RejectAnOlderMessageAndAnswerARepeatedOneAgain) {
  add_both({.cost = Cost("quadratic"), .through = Rule::average});
  EXPECT_EQ(answers({info("a", "x", {2}, 5)}), Values{2});
  EXPECT_EQ(answers({info("a", "x", {2}, 5)}), Values{2});
  receive({info("a", "x", {9}, 4)});
  EXPECT_EQ(wire->take<RejectedMessage>().at(0).reason, Status::superseded);
  now += 31s;
  EXPECT_EQ(answers({info("a", "x", {9}, 4)}), Values{9});
}

TEST_F(Groups, ShareOneBatchAndKeepEachNeighboursWeight) {
  node.add_neighbor("a", {"map"}, {.cost = Cost("disagreement")});
  node.add_neighbor("b", {"map"}, {.cost = Cost("disagreement"), .weight = 10});
  node.add_neighbor("c", {"other"}, {.cost = Cost("disagreement")});
  EXPECT_EQ(answers({info("a", "x", {0}), info("b", "x", {2}), info("c", "x", {50}), info("a", "y", {1, 1})}),
            (Values{-1, 10, 0, 0}));
  EXPECT_EQ(node.stats().batches, 2);
}

TEST_F(Groups, PullBackAFunctionOfTheFusedEstimate) {
  const auto picky = [](const Estimate& fused) {
    if (fused.mean[0] < 0) throw std::domain_error("below ground");
    return fused.mean;
  };
  add_both({.cost = picky, .through = Rule::information});
  EXPECT_EQ(answers({info("a", "x", {2}), info("b", "x", {6}), info("a", "y", {-1})}), (Values{2, 2}));
  EXPECT_EQ(node.stats().failed_calls, 1);
}

TEST_F(Groups, RejectWhatTheirRuleOrSensorsCannotTake) {
  node.add_neighbor("a", {"wide"}, {.cost = Cost("nll"), .through = Rule::intersection});
  node.add_neighbor("a", {"far axis"}, {.cost = Cost("nll"), .sensors = {.axes = {40}}});
  receive({info("a", "x", Values(33))});
  const auto replies = wire->take<RejectedMessage>();
  ASSERT_EQ(replies.size(), 2);
  for (const auto& reply : replies) EXPECT_EQ(reply.reason, Status::dimension_mismatch);
  EXPECT_THROW(node.add_neighbor("a", {"c"}, {.cost = Cost("nll"), .sensors = {.gate = 2}}),
               std::invalid_argument);
  EXPECT_THROW(node.add_neighbor("a", {"c"}, {.cost = Cost("disagreement"), .through = Rule::average}),
               std::invalid_argument);
}

TEST_F(Groups, TakeNewTargetsBetweenSteps) {
  add_both({.cost = Cost("quadratic")});
  const auto targets = std::make_shared<TargetTable>();
  targets->set("x", {.mean = {1}});
  targets->set("b", "x", {.mean = {5}});
  node.set_target({"map"}, targets);
  EXPECT_EQ(answers({info("a", "x", {2}), info("b", "x", {2})}), (Values{1, -3}));
  EXPECT_THROW(node.set_target({"map", Mode::past}, targets), std::invalid_argument);
}

}  // namespace
}  // namespace fusegrad::test
