/// Sends every message that it receives on to the party `reader`, in one format: relay BROKER json|frames
#include <exception>
#include <iostream>
#include <string_view>
#include <utility>
#include <variant>

#include "fusegrad/mqtt.hpp"

using namespace std::chrono_literals;
namespace fg = fusegrad;

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  const auto format = std::string_view(argv[2]) == "json" ? fg::WireFormat::json : fg::WireFormat::frames;
  fg::MqttCommunicator relay("relay", {.broker = argv[1], .format = format});
  std::cout << (relay.stats().connected ? "connected\n" : "not connected\n") << std::flush;
  // A payload that was read only in part ends the program, and is not sent on.
  while (true) {
    relay.wait(1s, {});
    std::vector<fg::Message> messages = relay.get_messages();
    if (relay.stats().unreadable > 0) return 1;
    for (fg::Message& message : messages) std::visit([](auto& any) { any.receiver = "reader"; }, message);
    relay.send_messages(std::move(messages));
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
