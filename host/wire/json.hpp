/// Messages as JSON payloads. The topic says who sent them and to whom, so the payload does not.
///
///     {"type":"info","object":"lm6","counter":7,"mean":[1,2],"cov":[[1,0],[0,1e999]]}
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "fusegrad/batches.hpp"
#include "host/wire/json_reader.hpp"

namespace fusegrad::wire {

/// Appends one object. An epoch of 0 is left out. The caller keeps the payload within `kLongestJson`. Throws
/// `std::invalid_argument` for an id that is not UTF-8.
void append_json(std::string& out, const Message& message);

struct Decoded {
  /// An info message whose numbers cannot be read is here with an empty estimate, so that it gets its reply.
  std::vector<Message> messages;
  /// The items that gave no message. A payload that is not JSON, is longer than `kLongestJson` or nests
  /// deeper than `kDeepestJson` counts as one, and gives no messages at all.
  std::size_t unreadable = 0;
  std::string first_fault{};  ///< Why the first of those is unreadable
  int version = 1;            ///< The frame's version. JSON has none, and leaves this at 1.
};

/// Never throws for a bad payload, and ignores any `sender` in it. Info messages go to `infos`, if there is
/// one.
Decoded decode_json(std::string_view payload, const Id& sender, const Id& receiver,
                    MessageBatch* infos = nullptr);

/// In the order of their enum.
inline constexpr std::array<std::string_view, 3> kModes{"future", "past", "probe"};

inline std::string_view name_of(Mode mode) { return kModes[static_cast<std::size_t>(mode)]; }

}  // namespace fusegrad::wire
