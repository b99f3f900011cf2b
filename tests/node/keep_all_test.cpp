/// Channels that use every message, and those that predict to the multiples of a period.
#include <gmock/gmock.h>

#include "tests/node/fixture.hpp"

namespace fusegrad::test {
namespace {

class KeepAll : public NodeTest {
 protected:
  /// Returns the counter of each gradient on this channel.
  static std::vector<std::uint64_t> counters_on(const std::string& channel,
                                                const std::vector<GradientMessage>& replies) {
    std::vector<std::uint64_t> counters;
    for (const GradientMessage& reply : replies) {
      if (reply.channel.name == channel) counters.push_back(reply.counter);
    }
    return counters;
  }
};

TEST_F(KeepAll, AnswersEachMessageOnceWhileOtherChannelsGetTheNewest) {
  node.add_neighbor("a", {"all"}, {.cost = Cost("quadratic"), .keep = Keep::all});
  node.add_neighbor("a", {"newest"}, {.cost = Cost("quadratic")});
  receive({info("a", "door", {1}, 1), info("a", "door", {3}, 3)}, false);
  receive({info("a", "door", {2}, 2), info("a", "door", {3}, 3)}, true);
  const auto replies = wire->take<GradientMessage>();
  EXPECT_THAT(counters_on("all", replies), testing::UnorderedElementsAre(1, 2, 3));
  EXPECT_THAT(counters_on("newest", replies), testing::ElementsAre(3));
  EXPECT_EQ(node.stats().superseded, 1);
}

TEST_F(KeepAll, WithinCountsASendersRepeatsAsOneMemberAcrossSteps) {
  node.add_neighbor(
      "*", {"map"},
      {.cost = Cost("quadratic"), .through = Rule::information, .keep = Keep::all, .within = Rule::average});
  receive({info("a", "door", {0}, 1), info("a", "door", {2}, 2)}, true);
  wire->take<GradientMessage>();
  receive({info("b", "door", {7}, 1)}, false);
  const auto replies = wire->take<GradientMessage>();
  ASSERT_EQ(replies.size(), 1);
  EXPECT_DOUBLE_EQ(replies[0].gradient.cost.value_or(0), 4.0 * 4.0 / 2);  // The fusion of 1 and 7
  EXPECT_EQ(node.stats().remembered, 3);
}

TEST_F(KeepAll, EveryPredictsToTheNextMultipleAndSurvivesAnyTime) {
  const auto steps = std::make_shared<const ChannelSteps>(
      ChannelSteps{.names = {"x"}, .motion = {"random-walk"}, .process_noise = {2}});
  node.add_neighbor(
      "*", {"map"},
      {.cost = Cost("trace"), .through = Rule::average, .steps = steps, .publish_fused = true, .every = 0.5});
  std::vector<Message> messages;
  for (const auto& [object, time] : {std::pair{"door", 1.25}, {"far", 1e300}}) {
    InfoMessage message = info("a", object, {1});
    message.time = time;
    messages.emplace_back(message);
  }
  receive(messages, true);
  const auto fused = wire->take<InfoMessage>();
  ASSERT_EQ(fused.size(), 2);
  EXPECT_EQ(fused[0].time, 1.5);
  EXPECT_THAT(fused[0].estimate.cov, testing::ElementsAre(1 + 2 * 0.25));
}

TEST_F(KeepAll, WithinAndEveryAreRefusedWithoutWhatTheyNeed) {
  EXPECT_THROW(node.add_neighbor("a", {"map"}, {.cost = Cost("nll"), .within = Rule::average}),
               std::invalid_argument);
  EXPECT_THROW(node.add_neighbor("a", {"map"}, {.cost = Cost("nll"), .through = Rule::average, .every = 1}),
               std::invalid_argument);
}

}  // namespace
}  // namespace fusegrad::test
