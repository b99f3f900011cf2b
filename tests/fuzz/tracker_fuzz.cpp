// A tracker's file whose checksum is right: it is refused with a cause, or it gives a tracker that works. An
// input is a file, whose header and checksums are put right first.
//
// Instrument: host/tracker/*.cpp host/storage/archive.cpp
#include "fusegrad/tracker.hpp"
#include "fuzz.hpp"
#include "host/storage/archive.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  constexpr std::size_t kHeader = 12;
  constexpr std::size_t kBefore = 24;
  constexpr std::size_t kAfter = 4;
  if (size < kBefore + kAfter) return 0;
  const std::string_view given = fusegrad::fuzz::as_text(data, size);
  std::string bytes(given.substr(0, kHeader));
  fusegrad::host::append_record(bytes, given.substr(kBefore, size - kBefore - kAfter));
  try {
    fusegrad::Tracker tracker = fusegrad::Tracker::from_bytes(bytes);
    const std::vector<double> mean{1, 2};
    const std::vector<double> cov{1, 0, 0, 1};
    for (const double time : {2.5, 3.0, 4.0, 100.0}) {
      const auto& step = tracker.add({.sender = "0", .object = "0", .mean = mean, .cov = cov, .time = time});
      fusegrad::fuzz::require(step.status.size() == 1, "a message gets a status");
      static_cast<void>(tracker.at(time));
    }
    static_cast<void>(tracker.to_bytes());
  } catch (const fusegrad::host::UnusableFile&) {
    return 0;
  } catch (const std::invalid_argument&) {  // The settings may not suit these messages.
    return 0;
  }
  return 0;
}
