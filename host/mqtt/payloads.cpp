#include "host/mqtt/payloads.hpp"

#include <stdexcept>
#include <utility>

#include "host/mqtt/frame.hpp"
#include "host/node/envelope.hpp"

namespace fusegrad::mqtt {
namespace {

constexpr std::size_t kWrapping = 4;  // A frame's start, or brackets
constexpr std::size_t kFullPayload = std::size_t{2} << 20;

}  // namespace

void PayloadWriter::start(Dialect dialect, PayloadLimits limits, Send send) {
  dialect_ = dialect;
  limits_ = limits;
  send_ = std::move(send);
}

void PayloadWriter::add(const Message& message) {
  const std::size_t start = text_.size();
  try {
    if (dialect_.format == WireFormat::frames) {
      wire::append_to_frame(text_, message, dialect_.version);
    } else {
      wire::append_json(text_ += ',', message);
    }
    if (const std::size_t size = text_.size() - start + kWrapping; size > limits_.most) {
      throw std::invalid_argument("a message of " + std::to_string(size) +
                                  " bytes is longer than the limit of " + std::to_string(limits_.most) +
                                  " on a payload");
    }
  } catch (const std::invalid_argument&) {
    text_.resize(start);
    throw;
  }
  if (const Id& object = host::object_of(message); count_ == 0 || object != object_) {
    object_ = object;
    object_start_ = start;
    count_before_object_ = count_;
  }
  ++count_;
  const std::size_t own = text_.size() - start;
  if (text_.size() + kWrapping > limits_.usual) send_first(object_start_, count_before_object_);
  if (text_.size() + kWrapping > std::min(limits_.most, kFullPayload))
    send_first(text_.size() - own, count_ - 1);
}

void PayloadWriter::send_first(std::size_t bytes, std::size_t messages) {
  if (messages == 0) return;
  if (dialect_.format == WireFormat::frames) {
    payload_.assign(wire::frame_start(dialect_.version)).append(text_, 0, bytes);
  } else {
    payload_.assign(messages > 1 ? "[" : "").append(text_, 1, bytes - 1).append(messages > 1 ? "]" : "");
  }
  text_.erase(0, bytes);
  count_ -= messages;
  object_start_ = count_before_object_ = 0;
  send_(payload_, messages);
}

}  // namespace fusegrad::mqtt
