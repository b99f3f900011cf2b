/// The neighbour for service.py: fusegrad_bench_service BROKER SECONDS
///
/// It keeps a few frames of d = 3 estimates under way, and prints how many were answered in each second.
#include <chrono>
#include <cstdio>
#include <string>

#include "fusegrad/mqtt.hpp"
#include "fusegrad/neighbor_client.hpp"

using namespace std::chrono_literals;
namespace fg = fusegrad;

int main(int argc, char** argv) {
  constexpr std::size_t kPerFrame = 900;
  constexpr std::size_t kFrames = 6;
  if (argc != 3) return 2;
  const auto link = std::make_shared<fg::MqttCommunicator>("robot", fg::MqttOptions{.broker = argv[1]});
  fg::NeighborClient client("robot", link, {.max_gradients = 1});
  std::vector<std::vector<std::pair<fg::Id, fg::Estimate>>> frames(kFrames);
  for (std::size_t k = 0; k < kFrames * kPerFrame; ++k) {
    client.add(std::to_string(k));
    frames[k / kPerFrame].emplace_back(
        std::to_string(k), fg::Estimate{{1e-3 * static_cast<double>(k), 2, 3}, {2, 1, 0, 1, 2, 0, 0, 0, 1}});
  }

  std::size_t sent = 0;
  std::size_t answered = 0;
  const auto start = std::chrono::steady_clock::now();
  for (int second = 1; second <= std::atoi(argv[2]); ++second) {
    const std::size_t before = answered;
    while (std::chrono::steady_clock::now() - start < second * 1s) {
      // Replies come in order, so a frame is set again only once it has been answered.
      for (; sent - answered <= (kFrames - 1) * kPerFrame; sent += kPerFrame)
        client.set_many(frames[sent / kPerFrame % kFrames]);
      link->wait(10ms, {});
      answered += client.poll();
    }
    std::printf("%zu\n", answered - before);
    std::fflush(stdout);
  }
}
