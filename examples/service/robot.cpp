/// A robot whose sensor reads too high learns by how much, from a node behind a broker: robot BROKER ID BIAS
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "fusegrad/mqtt.hpp"
#include "fusegrad/neighbor_client.hpp"

using namespace std::chrono_literals;
namespace fg = fusegrad;

int main(int argc, char** argv) {
  const char* password = std::getenv("FUSEGRAD_PASSWORD");
  if (argc != 4 || password == nullptr) {
    std::fputs("usage: FUSEGRAD_PASSWORD=... robot BROKER ID BIAS\n", stderr);
    return 2;
  }
  const fg::Id id = argv[2];
  const double reading = 1 + std::stod(argv[3]);  // The door is at x = 1.
  double correction = 0;

  const fg::MqttOptions broker{.broker = argv[1], .user = id, .password = password};
  fg::NeighborClient robot(id, std::make_shared<fg::MqttCommunicator>(id, broker), {.resend_after = 1s});
  robot.add("door",
            [&](const fg::GradientMessage& reply) { correction -= 0.5 * reply.gradient.grad_mean[0]; });

  for (int round = 0; round < 20; ++round) {
    robot.set("door", {.mean = {reading + correction, 2.5}, .cov = {1, 0, 0, 1}});
    if (!robot.wait("door", 10s)) {
      std::fputs("the node does not answer\n", stderr);
      return 1;
    }
  }
  std::printf("%s has learnt a bias of %.3f\n", id.c_str(), -correction);
}
