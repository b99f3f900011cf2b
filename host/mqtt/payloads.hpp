/// How a list of messages is cut into payloads, in either format.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "fusegrad/mqtt.hpp"
#include "host/wire/json.hpp"

namespace fusegrad::mqtt {

/// Such a message has a payload to itself, which the broker retains.
bool announces_a_mode(const Message& message);

/// How many of these go into the next payload: at least one.
std::size_t payload_length(std::span<const Message> messages);

/// Throws `std::invalid_argument` if the format cannot carry them.
std::string encode(std::span<const Message> messages, WireFormat format);

WireFormat format_of(std::string_view payload);

wire::Decoded decode(std::string_view payload, const Id& sender, const Id& receiver);

}  // namespace fusegrad::mqtt
