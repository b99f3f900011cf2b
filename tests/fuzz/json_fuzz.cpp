// JSON payloads: none throws, and what is decoded survives another trip.
//
// Instrument: host/wire/json*.cpp
#include "fuzz.hpp"
#include "tests/wire/encode_json.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace wire = fusegrad::wire;
  using fusegrad::fuzz::require;
  const wire::Decoded decoded = wire::decode_json(fusegrad::fuzz::as_text(data, size), "a", "b");
  require((decoded.unreadable == 0) == decoded.first_fault.empty(), "an unreadable item has a cause");

  // Compared as text, since NaN equals nothing.
  const std::string payload = wire::encode_json(decoded.messages);
  const wire::Decoded again = wire::decode_json(payload, "a", "b");
  require(again.unreadable == 0 && wire::encode_json(again.messages) == payload,
          "messages survive a round trip");
  return 0;
}
