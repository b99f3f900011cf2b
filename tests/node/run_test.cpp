#include <stdexcept>
#include <thread>

#include "tests/node/fixture.hpp"

namespace fusegrad::test {
namespace {

using namespace std::chrono_literals;

/// Runs a node on a clock that moves only while it waits, and returns the seconds at which it switched.
std::vector<int> switch_times(
    const std::function<std::chrono::nanoseconds(std::chrono::nanoseconds)>& waits) {
  const auto wire = std::make_shared<Wire>();
  std::chrono::steady_clock::time_point now;
  std::stop_source stop;
  std::vector<int> times;
  wire->before_send = [&] { times.push_back(static_cast<int>(now.time_since_epoch() / 1s)); };
  wire->on_wait = [&](std::chrono::nanoseconds timeout) {
    now += waits(timeout);
    if (times.size() == 3) stop.request_stop();
  };
  LossNode("loss", wire, {{"a"}}, {.clock = [&] { return now; }}).run(stop.get_token());
  return times;
}

TEST(Run, SwitchesEveryThreeSeconds) {
  EXPECT_EQ(switch_times([](auto timeout) { return timeout; }), (std::vector{3, 6, 9}));
}

TEST(Run, KeepsItsPeriodWhenWokenEarly) {
  EXPECT_EQ(switch_times([](auto timeout) { return std::min<std::chrono::nanoseconds>(timeout, 700ms); }),
            (std::vector{3, 6, 9}));
}

TEST(Run, SwitchesOnceAfterAStall) {
  bool stalled = false;
  const auto waits = [&](auto timeout) { return std::exchange(stalled, true) ? timeout : 100s; };
  EXPECT_EQ(switch_times(waits), (std::vector{100, 103, 106}));
}

// With a period that never ends, only an arrival or the stop can end a wait; else this test hangs.
TEST(Run, WakesOnArrivalAndOnAStopWhileNeighboursJoin) {
  const InProcessNetwork network;
  LossNode node("loss", network.connect("loss"), {}, {.period = std::chrono::nanoseconds::max()});
  node.step(true);
  {
    const std::jthread server([&](const std::stop_token& stop) { node.run(stop); });
    std::vector<std::jthread> robots;
    for (const Id id : {"a", "b", "c"}) {
      robots.emplace_back([&, id] {
        const auto link = network.connect(id);
        node.add_neighbor(id, {"c"}, {.cost = Cost("quadratic")});
        for (int round = 0; round < 50; ++round) {
          link->send_message(info(id, "x", {1.0 * round}));
          link->wait(1h, {});
          EXPECT_EQ(std::get<GradientMessage>(link->get_messages().at(0)).gradient.grad_mean[0], round);
        }
      });
    }
  }
  EXPECT_EQ(node.stats().gradients, 150);
}

TEST(Run, NeedsACommunicatorAndAPeriod) {
  EXPECT_THROW(LossNode("loss", nullptr), std::invalid_argument);
  EXPECT_THROW(LossNode("loss", std::make_shared<Wire>(), {}, {.period = 0s}), std::invalid_argument);
}

}  // namespace
}  // namespace fusegrad::test
