#include "host/mqtt/payloads.hpp"

#include <stdexcept>

#include "host/mqtt/frame.hpp"
#include "host/node/envelope.hpp"

namespace fusegrad::mqtt {
namespace {

// A payload ends at the first new estimate after the one, and at the other whatever comes. Both are in a
// frame's bytes, and JSON can take three times as many.
constexpr std::size_t kUsualPayload = std::size_t{128} << 10;
constexpr std::size_t kFullPayload = std::size_t{2} << 20;

}  // namespace

bool announces_a_mode(const Message& message) {
  const auto* control = std::get_if<ControlMessage>(&message);
  return control != nullptr && control->command != ControlCommand::get_node_info;
}

std::size_t payload_length(std::span<const Message> messages) {
  std::size_t count = 1;
  for (std::size_t bytes = wire::frame_bytes(messages[0]); count < messages.size() && bytes < kFullPayload;
       ++count) {
    const Message& last = messages[count - 1];
    const Message& next = messages[count];
    if (announces_a_mode(last) || announces_a_mode(next)) break;
    if (bytes >= kUsualPayload && host::object_of(next) != host::object_of(last)) break;
    bytes += wire::frame_bytes(next);
  }
  return count;
}

std::string encode(std::span<const Message> messages, WireFormat format) {
  std::string payload = (format == WireFormat::frames ? wire::encode_frame : wire::encode_json)(messages);
  if (payload.size() > MqttCommunicator::kLongestPayload)
    throw std::invalid_argument("a message is longer than 16 MiB");
  return payload;
}

WireFormat format_of(std::string_view payload) {
  return wire::is_frame(payload) ? WireFormat::frames : WireFormat::json;
}

wire::Decoded decode(std::string_view payload, const Id& sender, const Id& receiver) {
  return (wire::is_frame(payload) ? wire::decode_frame : wire::decode_json)(payload, sender, receiver);
}

}  // namespace fusegrad::mqtt
