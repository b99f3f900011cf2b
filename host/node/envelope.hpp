/// Helpers for a message of any kind.
#pragma once

#include <variant>

#include "fusegrad/messages.hpp"

namespace fusegrad::host {

inline const Id& receiver_of(const Message& message) {
  return std::visit([](const auto& any) -> const Id& { return any.receiver; }, message);
}

inline const Id& object_of(const Message& message) {
  return std::visit([](const auto& any) -> const Id& { return any.object; }, message);
}

inline bool announces_a_mode(const Message& message) {
  const auto* control = std::get_if<ControlMessage>(&message);
  return control != nullptr && control->command != ControlCommand::get_node_info;
}

/// Makes the message one of this kind. If it is already, it keeps its memory.
template <class Kind>
Kind& as_kind(Message& message) {
  return std::holds_alternative<Kind>(message) ? std::get<Kind>(message) : message.emplace<Kind>();
}

}  // namespace fusegrad::host
