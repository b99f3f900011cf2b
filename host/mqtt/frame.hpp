/// Many messages in one binary payload. docs/node.md has the layout.
#pragma once

#include <string>
#include <string_view>

#include "fusegrad/messages.hpp"
#include "host/wire/json.hpp"

namespace fusegrad::wire {

inline constexpr int kLatestFrameVersion = 3;

/// Whether it starts as a frame of any version does, which no JSON can.
bool is_frame(std::string_view payload);

/// The four bytes that start a frame.
std::string frame_start(int version);

/// In an earlier version, a message loses what that cannot carry. Throws `std::invalid_argument` for names.
void append_to_frame(std::string& frame, const Message& message, int version);

/// Never throws for a bad payload. It keeps the messages before a fault, and counts the rest as one. Info
/// messages go to `infos`, if there is one.
Decoded decode_frame(std::string_view payload, const Id& sender, const Id& receiver,
                     MessageBatch* infos = nullptr);

}  // namespace fusegrad::wire
