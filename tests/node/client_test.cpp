/// The neighbour's side.
#include <thread>

#include <gmock/gmock.h>

#include "fusegrad/neighbor_client.hpp"
#include "tests/node/fixture.hpp"

namespace fusegrad::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Estimate at(double x) { return {{x}, {1}}; }

GradientMessage reply(const Id& object, std::uint64_t counter, double grad_mean,
                      const std::string& channel = "map") {
  return {{"loss", "robot", object, {channel}, counter, 5}, std::vector{grad_mean}};
}

ControlMessage announcement(ControlCommand command, const Id& node = "loss") {
  return {node, "robot", Id(kNilUuid), command};
}

class AClient : public testing::Test {
 protected:
  void start(NeighborClientOptions options) {
    options.epoch = 5;
    options.clock = [this] { return now; };
    client = NeighborClient("robot", wire, options);
    client.add("door");
  }

  void SetUp() override { start({}); }

  std::size_t receive(std::vector<Message> messages) {
    wire->arriving = std::move(messages);
    return client.poll();
  }

  std::vector<double> gradients_of(const Id& object, const std::string& channel = "map") {
    std::vector<double> found;
    Variable variable = client.get(object);
    for (const GradientMessage& one : variable.gradients[{channel}])
      found.push_back(one.gradient.grad_mean[0]);
    return found;
  }

  std::shared_ptr<Wire> wire = std::make_shared<Wire>();
  std::chrono::steady_clock::time_point now;
  NeighborClient client{"robot", wire};
};

TEST_F(AClient, PublishesEachSettingWithTheNextCounter) {
  EXPECT_TRUE(client.get("door").waiting_for_data);
  client.set("door", at(1));
  client.update("door", {.mean = {}, .cov = {4}});
  EXPECT_THAT(wire->take<InfoMessage>(), ElementsAre(InfoMessage{"robot", "loss", "door", at(1), 1, 5},
                                                     InfoMessage{"robot", "loss", "door", {{1}, {4}}, 2, 5}));
  EXPECT_TRUE(client.get("door").pending);
  EXPECT_FALSE(client.get("door").waiting_for_data);
}

TEST_F(AClient, DeliversAReplyToAReplacedEstimateAsStale) {
  client.set("door", at(1));
  client.set("door", at(2));
  EXPECT_EQ(receive({reply("door", 1, -1), reply("door", 1, -1)}), 1);
  EXPECT_TRUE(client.get("door").pending);
  receive({reply("door", 2, 7)});
  EXPECT_FALSE(client.get("door").pending);
  EXPECT_THAT(client.take_gradients("door")[{"map"}],
              ElementsAre(testing::Field(&GradientMessage::stale, true),
                          testing::Field(&GradientMessage::stale, false)));
  EXPECT_EQ(client.stale_replies(), 1);
}

TEST_F(AClient, AppliesEachReplyOnceAndMayDropStaleOnes) {
  start({.stale = Stale::drop});
  client.set("door", at(1));
  client.set("door", at(2));
  GradientMessage earlier_life = reply("door", 2, -2);
  earlier_life.epoch = 4;
  GradientMessage forged = reply("door", 2, -3);
  forged.sender = "stranger";
  EXPECT_EQ(receive({reply("door", 1, -1), earlier_life, forged}), 0);
  EXPECT_EQ(client.stale_replies(), 1);
  EXPECT_TRUE(client.get("door").pending);
  EXPECT_THAT(client.take_other_messages(), ElementsAre(Message(forged)));

  EXPECT_EQ(receive({reply("door", 2, 7), reply("door", 2, 8, "other"), reply("door", 2, 7)}), 2);
  EXPECT_FALSE(client.get("door").pending);
  client.set("door", at(3));
  receive({reply("door", 3, 9)});
  EXPECT_THAT(gradients_of("door"), ElementsAre(7, 9));
  EXPECT_EQ(client.take_gradients("door").size(), 2);
  EXPECT_THAT(client.get("door").gradients, IsEmpty());
}

TEST_F(AClient, TakesARejectionAsAnAnswer) {
  client.set("door", at(1));
  receive({RejectedMessage{reply("door", 1, 0), Status::no_target}});
  EXPECT_FALSE(client.get("door").pending);
  EXPECT_THAT(client.get("door").rejections, ElementsAre(std::pair(Channel{"map"}, Status::no_target)));
}

TEST_F(AClient, HoldsEarlyRepliesWithinABound) {
  start({.max_held = 2});
  receive({reply("a", 1, 1), reply("b", 1, 2), reply("c", 1, 3)});
  for (const char* object : {"a", "b"}) client.add(object);
  EXPECT_THAT(gradients_of("a"), IsEmpty());
  receive({reply("b", 1, 2), reply("b", 2, 4)});
  EXPECT_THAT(gradients_of("b"), ElementsAre(2, 4));
}

TEST_F(AClient, CallsABackwardFunctionThatIsAttachedLater) {
  client.set("door", at(1));
  receive({reply("door", 1, 7)});
  std::vector<double> seen;
  client.set_backward("door", [&](const GradientMessage& one) { seen.push_back(one.gradient.grad_mean[0]); });
  receive({reply("door", 1, 8, "other")});
  client.poll();
  EXPECT_THAT(seen, ElementsAre(7, 8));
}

TEST_F(AClient, LosesNoReplyToABackwardFunctionThatSetsOrThrows) {
  int calls = 0;
  client.set_backward("door", [&](const GradientMessage&) {
    client.set("door", at(2));
    if (++calls == 1) throw std::runtime_error("once");
  });
  client.set("door", at(1));
  EXPECT_THROW(receive({reply("door", 1, 7), reply("door", 1, 8, "other")}), std::runtime_error);
  client.poll();
  EXPECT_EQ(calls, 2);
}

TEST_F(AClient, TakesGradientsFromDownstreamButStillAwaitsTheNode) {
  start({.downstream = {"planner"}});
  client.set("door", at(1));
  GradientMessage passed_on = reply("door", 1, 4);
  passed_on.sender = "planner";
  receive({passed_on});
  EXPECT_THAT(gradients_of("door"), ElementsAre(4));
  EXPECT_TRUE(client.get("door").pending);
}

TEST_F(AClient, PublishesNothingThatThisThreadSetsInsideAScope) {
  {
    const NeighborClient::SuppressNotifications outer(client);
    {
      const NeighborClient::SuppressNotifications inner(client);
    }
    client.set("door", at(1));
    EXPECT_THAT(wire->sent, IsEmpty());
    EXPECT_EQ(client.get("door").estimate, at(1));
    EXPECT_FALSE(client.get("door").pending);
    std::jthread([&] { client.set("door", at(2)); }).join();
  }
  client.set("door", at(3));
  EXPECT_EQ(wire->sent.size(), 2);
}

TEST_F(AClient, SendsTheUnansweredAgainABoundedNumberOfTimes) {
  start({.max_resends = 3});
  for (const char* object : {"answered", "stale"}) client.add(object);
  client.set_many({{"door", at(1)}, {"answered", at(2)}, {"stale", at(3)}});
  client.mark_waiting_for_data("stale");
  const InfoMessage door = wire->take<InfoMessage>()[0];
  receive({announcement(ControlCommand::fzb), reply("answered", 2, 0),
           announcement(ControlCommand::uui, "stranger")});
  EXPECT_EQ(client.node_mode(), ProcessingMode::gradient);
  EXPECT_THAT(wire->sent, IsEmpty());
  now += 10s;
  client.poll();
  EXPECT_THAT(wire->take<InfoMessage>(), ElementsAre(door));
  for (int phase = 0; phase < 5; ++phase) receive({announcement(ControlCommand::uui)});
  EXPECT_THAT(wire->take<InfoMessage>(), ElementsAre(door, door));
}

TEST_F(AClient, SendsEachObjectToItsShard) {
  start({.shards = 4});
  client.add("123456789");  // This id's CRC-32 is 0xCBF43926.
  client.set("123456789", at(1));
  EXPECT_EQ(wire->take<InfoMessage>()[0].receiver, "loss.2");
}

TEST_F(AClient, WaitsUntilTheTimeIsUp) {
  wire->on_wait = [this](std::chrono::nanoseconds time) { now += time; };
  client.set("door", at(1));
  EXPECT_FALSE(client.wait("door", 2s));
  EXPECT_EQ(now.time_since_epoch(), 2s);
  wire->on_wait = [this](std::chrono::nanoseconds) { wire->arriving = {reply("door", 1, 0)}; };
  EXPECT_TRUE(client.wait_all(2s));
}

TEST_F(AClient, RefusesAnUnknownIdOrAWrongShapeAndChangesNothing) {
  const auto refuses = [](const char* words) {
    return testing::ThrowsMessage<std::invalid_argument>(HasSubstr(words));
  };
  EXPECT_THAT([&] { client.set_many({{"door", at(1)}, {"wall", at(1)}}); },
              refuses("no variable for 'wall'"));
  EXPECT_THAT([&] { client.update("door", {{1, 2}}); }, refuses("2 mean and 0 cov values"));
  EXPECT_THAT([&] { client.add("door"); }, refuses("already"));
  EXPECT_TRUE(client.get("door").waiting_for_data);
  EXPECT_THAT(wire->sent, IsEmpty());
}

TEST(AClientThatRestarts, OutranksItsEarlierSelf) {
  const InProcessNetwork network;
  LossNode node("loss", network.connect("loss"));
  node.add_neighbor("robot", {"map"}, {.cost = Cost("quadratic")});
  std::unique_ptr<NeighborClient> robot;
  for (const int settings : {9, 1}) {
    std::this_thread::sleep_for(1ms);
    robot = std::make_unique<NeighborClient>("robot", network.connect("robot"));
    robot->add("door");
    for (int k = 0; k < settings; ++k) robot->set("door", at(settings));
  }
  node.step(true);
  ASSERT_TRUE(robot->wait("door", 0s));
  EXPECT_THAT(robot->take_gradients("door")[{"map"}][0].gradient.grad_mean, ElementsAre(1));
}

}  // namespace
}  // namespace fusegrad::test
