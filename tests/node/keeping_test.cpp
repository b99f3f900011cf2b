/// What a node keeps, and for how long.
#include <cmath>
#include <stdexcept>
#include <string>

#include "tests/node/fixture.hpp"

namespace fusegrad::test {
namespace {

using Values = std::vector<double>;

class Keeping : public NodeTest {
 protected:
  Keeping() {
    node = LossNode("loss", wire, {}, {.max_unknown_pairs = 2, .max_other_messages = 2});
    node.add_neighbor("a", {"c"}, {.cost = echo});
  }

  Values answers() {
    Values means;
    for (const auto& reply : wire->take<GradientMessage>()) means.push_back(reply.gradient.grad_mean[0]);
    return means;
  }
};

TEST_F(Keeping, PutsThisStepsMessagesFirstAndThenForgets) {
  receive({info("a", "old", {1}), info("a", "tie", {2}, 5), info("a", "newer", {3}, 9)});
  EXPECT_TRUE(wire->sent.empty());
  receive({info("a", "newer", {4}, 8), info("a", "tie", {5}, 5)}, true);
  EXPECT_EQ(answers(), (Values{3, 5, 1}));
  receive({info("a", "newer", {6}, 0)});
  EXPECT_EQ(answers(), Values{6});
}

TEST_F(Keeping, PrefersASenderThatRestarted) {
  InfoMessage restarted = info("a", "x", {2}, 1);
  restarted.epoch = 1;
  receive({info("a", "x", {1}, 900), restarted, info("a", "x", {3}, 901)}, true);
  EXPECT_EQ(answers(), Values{2});
}

TEST_F(Keeping, HoldsOneMessageForEachPair) {
  for (int i = 0; i < 3000; ++i) receive({info("a", std::to_string(i % 3), {1.0 * i}, i)});
  EXPECT_EQ(node.stats().kept, 3);
  EXPECT_EQ(node.stats().superseded, 2997);
  node.step(true);
  EXPECT_EQ(answers(), (Values{2997, 2998, 2999}));
  EXPECT_EQ(node.stats().kept, 0);
}

TEST_F(Keeping, BoundsStrangersWithoutCrowdingOutNeighbours) {
  receive({info("late", "x", {1}), info("never", "x", {2}), info("late", "y", {3}), info("late", "x", {4}, 2),
           info("a", "x", {5})});
  EXPECT_EQ(node.stats().kept, 3);
  node.add_neighbor("late", {"c"}, {.cost = echo});
  node.step(true);
  EXPECT_EQ(answers(), (Values{4, 5}));
  const LossNodeStats stats = node.stats();
  EXPECT_EQ(stats.unknown_sender, 2);
  EXPECT_EQ(stats.info_messages, stats.answered + stats.superseded + stats.unknown_sender);

  receive({info("next", "x", {6}), info("next", "y", {7})}, true);
  EXPECT_EQ(node.stats().kept, 2);
}

TEST_F(Keeping, QueuesTheNewestOtherMessagesForTheHost) {
  const auto question = [](const Id& sender) -> Message { return ControlMessage{sender, "loss", "x"}; };
  receive({question("1"), question("2"), question("3")});
  EXPECT_EQ(node.take_other_messages(), (std::vector{question("2"), question("3")}));
  EXPECT_EQ(node.stats().dropped_others, 1);
  EXPECT_TRUE(node.take_other_messages().empty());
}

TEST_F(Keeping, LosesNothingWhenTheCommunicatorFails) {
  node.step(true);
  wire->before_send = [] { throw std::runtime_error("the link is down"); };
  EXPECT_THROW(receive({info("a", "x", {1})}), std::runtime_error);
  wire->before_send = [] {};
  node.step();
  EXPECT_EQ(answers(), Values{1});
}

TEST_F(Keeping, AveragesEachSendersNewestEstimates) {
  InfoMessage loose = info("a", "y", {3});
  loose.estimate.cov = {5};
  receive({info("a", "x", {100}, 1), info("b", "x", {1, 2}), info("a", "x", {1}, 2), loose,
           info("a", "bad", {NAN}), info("a", "wide", {7, 7}), info("c", "bad", {NAN})});
  const std::vector<SenderAverage> averages = node.average_per_sender();
  ASSERT_EQ(averages.size(), 2);
  EXPECT_EQ(averages[0].sender, "a");
  EXPECT_EQ(averages[0].count, 2);
  EXPECT_EQ(averages[0].estimate, (Estimate{{2}, {3}}));
  EXPECT_EQ(averages[1].estimate, (Estimate{{1, 2}, {1, 0, 0, 1}}));
}

}  // namespace
}  // namespace fusegrad::test
