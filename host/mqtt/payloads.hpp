/// How a list of messages is cut into payloads, in either format.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "fusegrad/mqtt.hpp"

namespace fusegrad::mqtt {

/// How a party writes, and so how it is answered.
struct Dialect {
  WireFormat format;
  int version = 1;  ///< The version of frames. JSON ignores it.

  bool operator==(const Dialect&) const = default;
};

/// In bytes. A payload ends before the estimate that would take it past `usual`. Only one estimate's replies
/// make it longer, and those part before `most`.
struct PayloadLimits {
  std::size_t usual;
  std::size_t most;
};

class PayloadWriter {
 public:
  /// The callback gets a payload, and the number of messages in it.
  using Send = std::function<void(std::string_view payload, std::size_t messages)>;

  /// Starts on the messages for another receiver.
  void start(Dialect dialect, PayloadLimits limits, Send send);

  /// Throws `std::invalid_argument`, and goes on without it, if no payload can carry the message.
  void add(const Message& message);
  void finish() { send_first(text_.size(), count_); }

 private:
  void send_first(std::size_t bytes, std::size_t messages);

  Dialect dialect_{};
  PayloadLimits limits_{};
  Send send_;
  std::string text_;  ///< The messages, each with a comma before it in JSON
  std::size_t count_ = 0;
  Id object_;  ///< The object of the last messages, which start here:
  std::size_t object_start_ = 0;
  std::size_t count_before_object_ = 0;
  std::string payload_;
};

}  // namespace fusegrad::mqtt
