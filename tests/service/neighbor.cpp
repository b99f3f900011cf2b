/// A neighbour for the tests to drive: neighbor BROKER ID SHARDS json|frames
///
/// The program takes the lines `set OBJECT X` and `wait`, and prints each gradient as it is applied.
#include <iostream>
#include <set>

#include "fusegrad/mqtt.hpp"
#include "fusegrad/neighbor_client.hpp"

using namespace std::chrono_literals;
namespace fg = fusegrad;

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const fg::MqttOptions options{
      .broker = argv[1],
      .format = std::string(argv[4]) == "json" ? fg::WireFormat::json : fg::WireFormat::frames};
  fg::NeighborClient client(argv[2], std::make_shared<fg::MqttCommunicator>(argv[2], options),
                            {.shards = std::stoi(argv[3]), .resend_after = 1s, .max_resends = 1000});
  const auto print = [](const fg::GradientMessage& reply) {
    std::cout << reply.object << ' ' << reply.counter << ' ' << reply.channel.name << ' '
              << reply.gradient.grad_mean[0] << '\n';
  };
  std::cout.precision(17);
  std::set<fg::Id> known;
  for (std::string command; std::cin >> command;) {
    if (command == "wait") {
      const bool answered = client.wait_all(20s);
      std::cout << (answered ? "answered\n" : "unanswered\n");
      continue;
    }
    fg::Id object;
    double x = 0;
    std::cin >> object >> x;
    if (known.insert(object).second) client.add(object, print);
    client.poll();
    client.set(object, {{x}, {1}});
  }
}
