/// What every kind of message has.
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

}  // namespace fusegrad::host
