#pragma once

#include <span>
#include <string>

#include "host/wire/json.hpp"

namespace fusegrad::wire {

/// Returns one message as an object, and any other number as an array.
inline std::string encode_json(std::span<const Message> messages) {
  std::string payload;
  if (messages.size() != 1) payload += '[';
  for (const Message& message : messages) {
    if (&message != messages.data()) payload += ',';
    append_json(payload, message);
  }
  if (messages.size() != 1) payload += ']';
  return payload;
}

}  // namespace fusegrad::wire
