/// Channels that hold a tracker, the state file, and association in a large scene.
#include <filesystem>
#include <fstream>
#include <random>

#include <gmock/gmock.h>

#include "fusegrad/tracker.hpp"
#include "tests/node/fixture.hpp"

namespace fusegrad::test {
namespace {

using namespace std::chrono_literals;
using testing::Field;
using testing::HasSubstr;
using testing::ThrowsMessage;

InfoMessage fix(const Id& sender, const Id& object, double time, const std::vector<double>& mean) {
  InfoMessage message = info(sender, object, mean, 0);
  message.time = time;
  return message;
}

ChannelCost tracking(double process_noise = 1, double associate = 0) {
  const ChannelSteps steps{.motion = {.model = "constant-velocity", .max_age = 100, .initial_variance = 25},
                           .process_noise = {process_noise}};
  return {.cost = Innovation(),
          .steps = std::make_shared<const ChannelSteps>(steps),
          .associate = associate,
          .publish_fused = true,
          .tracking = {.lag = 2}};
}

/// A node that answers at once, on a clock that the test sets.
struct Running {
  explicit Running(const ChannelCost& cost, const std::filesystem::path& state_file = {})
      : node("loss", wire, {{"*", {{{"map"}, cost}}}},
             {.clock = [this] { return now; }, .switch_modes = false, .state_file = state_file}) {}

  std::vector<Message> ask(std::vector<Message> messages) {
    wire->arriving = std::move(messages);
    node.step();
    std::erase_if(wire->sent, [](const Message& one) { return std::holds_alternative<ControlMessage>(one); });
    return std::exchange(wire->sent, {});
  }

  Status reason_for(const InfoMessage& message) {
    const std::vector<Message> replies = ask({message});
    const auto* rejection = std::get_if<RejectedMessage>(&replies.at(0));
    return rejection != nullptr ? rejection->reason : Status::ok;
  }

  std::chrono::steady_clock::time_point now{1h};
  std::shared_ptr<Wire> wire = std::make_shared<Wire>();
  LossNode node;
};

TEST(NodeTracks, EveryMessageOfEverySenderGetsWhatATrackerGives) {
  Running running(tracking());
  Tracker tracker({.steps = *tracking().steps, .tracking = {.lag = 2}});
  const std::vector messages{fix("a", "x", 0, {0, 0}), fix("a", "x", 1, {1, 0}), fix("b", "x", 2, {2, 1})};
  const std::vector<Message> replies = running.ask({messages.begin(), messages.end()});
  ASSERT_EQ(replies.size(), 6);
  for (std::size_t at = 0; const InfoMessage& message : messages) {
    const TrackUpdates& step = tracker.add(InfoView::of(message));
    const auto& reply = std::get<GradientMessage>(replies[at++]);
    EXPECT_EQ(reply.gradient, Gradient(step.cost[0], step.grad_mean, step.grad_cov));
    EXPECT_EQ(reply.grad_time, step.grad_time[0]);
    const auto& state = std::get<InfoMessage>(replies[at++]);
    EXPECT_EQ(std::tie(state.receiver, state.object, state.time),
              std::tie(message.sender, message.object, message.time));
    EXPECT_EQ(state.estimate, Estimate(step.mean, step.cov));
  }
  EXPECT_EQ(running.reason_for(messages[2]), Status::superseded);
  EXPECT_EQ(running.reason_for(fix("b", "x", -1, {0, 0})), Status::expired);
  EXPECT_EQ(running.node.stats().tracks, 1);
}

TEST(NodeTracks, WithNoIdsTheStateHasItsTracksOwn) {
  Running running(tracking(0.01, 0.999));
  EXPECT_EQ(running.reason_for(fix("a", "first", 0, {0, 0})), Status::unconfirmed);
  EXPECT_EQ(running.reason_for(fix("b", "second", 1, {1, 0})), Status::unconfirmed);
  const std::vector<Message> replies = running.ask({fix("a", "third", 2, {2, 0})});
  EXPECT_EQ(std::get<GradientMessage>(replies.at(0)).object, "third");
  EXPECT_EQ(std::get<InfoMessage>(replies.at(1)).object, "0");
}

TEST(NodeTracks, OneWrongClockSpoilsNoTrackAndANewEpochIsTakenAfterASilence) {
  Running running(tracking());
  EXPECT_EQ(running.reason_for(fix("a", "x", 10, {0, 0})), Status::ok);
  EXPECT_EQ(running.reason_for(fix("b", "x", 1.7e9, {0, 0})), Status::expired);
  EXPECT_EQ(running.reason_for(fix("a", "x", 11, {0, 0})), Status::ok);
  running.now += 31s;
  EXPECT_EQ(running.reason_for(fix("b", "x", 1.7e9, {0, 0})), Status::ok);
  running.now += 31s;
  EXPECT_EQ(running.reason_for(fix("a", "x", 73, {0, 0})), Status::ok);
}

class StateFile : public testing::Test {
 protected:
  ~StateFile() override { std::filesystem::remove(path); }

  /// Each step goes to one node that lives on, and to one that is made from the file.
  void expect_the_same_after_each_restart(const ChannelCost& cost) {
    Running steady(cost);
    for (int step = 0; step < 6; ++step) {
      Running restarted(cost, path);
      for (const char* sender : {"a", "b"}) {
        const InfoMessage message =
            fix(sender, "x", step - (*sender - 'a') / 2.0, {1.0 * step, 0.1 * *sender});
        EXPECT_EQ(restarted.ask({message}), steady.ask({message}));
      }
    }
  }

  const std::filesystem::path path = std::filesystem::path(testing::TempDir()) /
                                     testing::UnitTest::GetInstance()->current_test_info()->name();
};

TEST_F(StateFile, KeepsTracks) { expect_the_same_after_each_restart(tracking()); }
TEST_F(StateFile, KeepsTracksThatHaveNoIds) { expect_the_same_after_each_restart(tracking(1, 0.999)); }
TEST_F(StateFile, KeepsRememberedGroups) {
  expect_the_same_after_each_restart({.cost = Cost("disagreement")});
}

TEST_F(StateFile, LosesOnlyAStepThatWasCutShort) {
  {
    Running running(tracking(), path);
    running.ask({fix("a", "x", 0, {0, 0})});
    running.ask({fix("a", "y", 0, {0, 0})});
  }
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 9);
  Running running(tracking(), path);
  running.node.restore();
  EXPECT_EQ(running.node.stats().tracks, 1);
}

TEST_F(StateFile, StaysSmallHoweverLongTheNodeRuns) {
  Running running(tracking(), path);
  for (int step = 0; step < 100; ++step) {
    std::vector<Message> messages;
    messages.reserve(1000);
    for (int at = 0; at < 1000; ++at) messages.emplace_back(fix("a", "x", 1000.0 * step + at, {0, 0}));
    running.ask(std::move(messages));
  }
  EXPECT_LT(std::filesystem::file_size(path), 5 << 20);
  EXPECT_EQ(Running(tracking(), path).reason_for(fix("a", "x", 99'990, {0, 0})), Status::expired);
}

TEST_F(StateFile, IsRefusedAndLeftAloneIfItIsDamagedOrOfOtherSettings) {
  Running(tracking(), path).ask({fix("a", "x", 0, {0, 0})});
  const auto size = std::filesystem::file_size(path);
  EXPECT_THAT([&] { Running(tracking(2), path).node.restore(); },
              ThrowsMessage<std::runtime_error>(
                  HasSubstr("channel 'map': it was made under other settings: `process_noise`")));
  std::fstream file(path, std::ios::in | std::ios::out);
  const auto flipped = static_cast<char>(~file.seekg(-20, std::ios::end).get());
  file.seekp(-20, std::ios::end).put(flipped).flush();
  EXPECT_THAT([&] { Running(tracking(), path).node.restore(); },
              ThrowsMessage<std::runtime_error>(HasSubstr("its checksum is wrong")));
  EXPECT_EQ(std::filesystem::file_size(path), size);
}

/// Three senders see a grid of objects that move alike. A step that has all their messages associates them
/// all.
TEST(LargeScene, AFewMessagesGetTheRepliesThatTheWholeSceneGives) {
  for (const bool moves : {false, true}) {
    ChannelCost cost{.cost = Cost("disagreement"), .associate = 0.999, .publish_fused = true};
    const ChannelSteps steps{.names = {"x", "vx"}, .motion = {"constant-velocity"}, .process_noise = {0.1}};
    if (moves) cost.steps = std::make_shared<const ChannelSteps>(steps);
    std::mt19937 random(moves ? 1 : 0);
    std::normal_distribution<double> noise;
    const auto seen = [&](int sender, int object, double time) {
      return fix(std::to_string(sender), std::to_string(object * 7 + sender), time,
                 {100 * object + (moves ? 30 * time : 0) + noise(random), 30 + noise(random)});
    };
    std::vector<Message> scene;
    scene.reserve(900);
    for (int row = 0; row < 900; ++row) scene.emplace_back(seen(row % 3, row / 3, 0));
    Running running(cost);
    running.ask(scene);
    for (int step = 1; step < 30; ++step) {
      const int row = static_cast<int>(random() % scene.size());
      scene[row] = seen(row % 3, row / 3, 0.1 * step - (step % 3 == 0 ? 0.15 : 0));
      const std::vector<Message> few = running.ask({scene[row]});
      const std::vector<Message> all = Running(cost).ask(scene);
      const auto& expected = std::get<GradientMessage>(all.at(2 * row));
      EXPECT_THAT(std::get<GradientMessage>(few.at(0)),
                  AllOf(Field(&GradientMessage::members, expected.members),
                        Field(&GradientMessage::gradient,
                              Field(&Gradient::grad_mean, testing::Pointwise(testing::DoubleNear(1e-9),
                                                                             expected.gradient.grad_mean)))));
    }
  }
}

}  // namespace
}  // namespace fusegrad::test
