/// Many messages in one binary payload. docs/service.md has the layout.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "fusegrad/messages.hpp"
#include "host/wire/json.hpp"

namespace fusegrad::wire {

/// Whether it starts as a frame of any version does, which no JSON can.
bool is_frame(std::string_view payload);

/// What a message adds to a frame.
std::size_t frame_bytes(const Message& message);

std::string encode_frame(std::span<const Message> messages);

/// Never throws for a bad payload. It keeps the messages before a fault, and counts the rest as one.
Decoded decode_frame(std::string_view payload, const Id& sender, const Id& receiver);

}  // namespace fusegrad::wire
