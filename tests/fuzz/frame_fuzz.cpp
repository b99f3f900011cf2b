// Binary frames: none throws, and what is decoded is written back byte for byte.
//
// Instrument: host/mqtt/frame.cpp
#include "fuzz.hpp"
#include "host/mqtt/frame.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace wire = fusegrad::wire;
  using fusegrad::fuzz::require;
  const std::string_view payload = fusegrad::fuzz::as_text(data, size);
  const wire::Decoded decoded = wire::decode_frame(payload, "a", "b");
  std::string again = wire::frame_start(decoded.version);
  for (const fusegrad::Message& message : decoded.messages)
    wire::append_to_frame(again, message, decoded.version);
  require(decoded.messages.empty() || payload.starts_with(again), "the messages before a fault are kept");
  require((decoded.unreadable == 0) == (payload == again), "a frame is whole or has a fault");
  return 0;
}
