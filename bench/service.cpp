/// The neighbour for service.py: fusegrad_bench_service BROKER SECONDS frames|client|latency
///
/// The program keeps a few frames of d = 3 estimates under way, and prints how many were answered in each
/// second. With `frames` it sends ready-made payloads and reads the replies, which leaves most of the machine
/// to the node and the broker. With `client` it is a whole `NeighborClient`. With `latency` it sends 10,000
/// estimates a second, and prints the median and the 99th percentile of their round trips in ms.
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <limits>
#include <map>
#include <string>
#include <thread>

#include "fusegrad/neighbor_client.hpp"
#include "host/mqtt/connection.hpp"
#include "host/mqtt/frame.hpp"

namespace fusegrad::bench {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kPerFrame = 900;
constexpr std::size_t kFrames = 10;

std::vector<std::pair<Id, Estimate>> estimates_of(std::size_t frame) {
  std::vector<std::pair<Id, Estimate>> estimates;
  for (std::size_t k = frame * kPerFrame; estimates.size() < kPerFrame; ++k) {
    estimates.emplace_back(std::to_string(k),
                           Estimate{{1e-3 * static_cast<double>(k), 2, 3}, {2, 1, 0, 1, 2, 0, 0, 0, 1}});
  }
  return estimates;
}

/// `receive` waits a little, and returns how many gradients have come so far.
void keep_busy(int seconds, const std::function<void(std::size_t)>& send,
               const std::function<std::size_t()>& receive) {
  std::size_t sent = 0;
  std::size_t answered = 0;
  const auto start = std::chrono::steady_clock::now();
  for (int second = 1; second <= seconds; ++second) {
    const std::size_t before = answered;
    while (std::chrono::steady_clock::now() - start < second * 1s) {
      // Replies come in order, so a frame goes again only once it has been answered.
      for (; sent - answered <= (kFrames - 1) * kPerFrame; sent += kPerFrame)
        send(sent / kPerFrame % kFrames);
      answered = receive();
    }
    std::printf("%zu\n", answered - before);
    std::fflush(stdout);
  }
}

void with_frames(const MqttOptions& options, int seconds) {
  std::vector<std::string> payloads;
  for (std::size_t frame = 0; frame < kFrames; ++frame) {
    std::string& payload = payloads.emplace_back(wire::frame_start(1));
    for (const auto& [object, estimate] : estimates_of(frame))
      wire::append_to_frame(payload, InfoMessage{"", "", object, estimate}, 1);
  }
  std::atomic<std::size_t> answered = 0;
  mqtt::Connection link(
      options, "robot",
      [&](std::string_view /*topic*/, std::string_view payload, std::string_view /*token*/) {
        answered += std::ranges::count_if(
            wire::decode_frame(payload, "loss", "robot").messages,
            [](const Message& reply) { return std::holds_alternative<GradientMessage>(reply); });
      });
  keep_busy(
      seconds, [&](std::size_t frame) { link.publish("fusegrad/loss/robot", payloads[frame]); },
      [&] {
        std::this_thread::sleep_for(1ms);
        return answered.load();
      });
}

void with_client(const MqttOptions& options, int seconds) {
  const auto link = std::make_shared<MqttCommunicator>("robot", options);
  NeighborClient client("robot", link, {.max_resends = 0, .max_gradients = 1});
  std::vector<std::vector<std::pair<Id, Estimate>>> frames;
  for (std::size_t frame = 0; frame < kFrames; ++frame) {
    for (const auto& [object, estimate] : frames.emplace_back(estimates_of(frame))) client.add(object);
  }
  std::size_t answered = 0;
  keep_busy(
      seconds, [&](std::size_t frame) { client.set_many(frames[frame]); },
      [&] {
        link->wait(10ms, {});
        return answered += client.poll();
      });
}

void with_a_clock(const MqttOptions& options, int seconds) {
  using Clock = std::chrono::steady_clock;
  constexpr std::size_t kPerPayload = 10;
  constexpr auto kInterval = 100us;
  const auto link = std::make_shared<MqttCommunicator>("robot", options);
  const std::size_t count = seconds * 1s / kInterval;
  const Estimate estimate = estimates_of(0).front().second;
  const auto start = Clock::now();
  const auto due = [&](std::size_t number) { return start + number / kPerPayload * kPerPayload * kInterval; };
  std::vector<double> trips;
  for (std::size_t sent = 0; trips.size() < count && Clock::now() < due(count) + 5s;) {
    std::vector<Message> payload;
    for (; sent < count && due(sent) <= Clock::now(); ++sent)
      payload.emplace_back(InfoMessage{"robot", "loss", std::to_string(sent), estimate, sent});
    link->send_messages(std::move(payload));
    link->wait(sent < count ? due(sent) - Clock::now() : 1ms, {});
    for (const Message& message : link->get_messages()) {
      if (const auto* reply = std::get_if<GradientMessage>(&message))
        trips.push_back(
            std::chrono::duration<double, std::milli>(Clock::now() - due(reply->counter)).count());
    }
  }
  trips.resize(count, std::numeric_limits<double>::infinity());
  std::ranges::sort(trips);
  std::printf("%.2f %.2f\n", trips[count / 2], trips[count * 99 / 100]);
}

}  // namespace
}  // namespace fusegrad::bench

int main(int argc, char** argv) {
  namespace bench = fusegrad::bench;
  if (argc != 4) return 2;
  const std::map<std::string, void (*)(const fusegrad::MqttOptions&, int)> kinds{
      {"frames", bench::with_frames}, {"client", bench::with_client}, {"latency", bench::with_a_clock}};
  kinds.at(argv[3])({.broker = argv[1]}, std::stoi(argv[2]));
}
