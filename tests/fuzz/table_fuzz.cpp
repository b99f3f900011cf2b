// Files of messages and of targets, from their lines to their estimates.
//
// Instrument: host/io/{cells,table_estimates,csv_reader,estimate_reader,iso_time,json_estimates}.cpp
// Instrument: host/io/{line_reader,source,table_layout,target_file,header,covariance_columns,reading}.cpp
// Instrument: host/io/{ros_estimates,ros_layout,pose_file,sender_files,sender_table}.cpp
#include <string>

#include <sys/mman.h>
#include <unistd.h>

#include "fusegrad/arrays.hpp"
#include "fuzz.hpp"
#include "host/io/estimate_reader.hpp"
#include "host/io/input_error.hpp"
#include "host/io/sender_files.hpp"
#include "host/io/target_file.hpp"

namespace fusegrad::host {
namespace {

using fuzz::require;

std::string path_of(std::string_view bytes) {
  static const int file = memfd_create("table", 0);
  require(ftruncate(file, 0) == 0 && pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
          "the input fits in memory");
  return "/proc/self/fd/" + std::to_string(file);
}

void read_row(EstimateReader& reader) {
  for (const Key key : {Key::sender, Key::object}) {
    if (reader.text(key)) require(!reader.id(key).empty(), "an id is not empty");
  }
  for (const Key key : {Key::counter, Key::epoch}) {
    if (reader.text(key)) (void)reader.count(key);
  }
  if (reader.text(Key::time)) reader.time();
  const auto& [mean, cov] = reader.estimate();
  require(!mean.empty() && mean.size() <= kMaxDim && cov.size() == mean.size() * mean.size(),
          "an estimate is whole");
  const Estimate& pose = reader.pose();
  require(pose.cov.empty() || pose.cov.size() == pose.mean.size() * pose.mean.size(), "a pose is whole");
  require(reader.dim() == 0 || reader.dim() == std::ssize(mean), "a row has its header's d");
}

void read_messages(const std::string& path) {
  Input input(path);
  Reading reading({.renames = {"id=object"}, .axes = {"x", "vx"}, .zero_is_unmeasured = true});
  const auto reader = EstimateReader::open(input, {.reading = &reading});
  reader->for_each_row([&] {
    try {
      read_row(*reader);
    } catch (const MalformedRow& fault) {
      require(*fault.what() != '\0', "a malformed row has a cause");
    }
  });
}

void read_senders(const std::string& path) {
  ChannelSteps steps{.names = {"x", "y"}};
  Reading reading;
  SenderFile(path, {}, reading).apply_to(steps, {}, 2);
  for (const auto& [sender, own] : steps.senders)
    require(own.bias.size() == 2 && own.scale.size() == 2, "each sender has its rows");
}

template <class Read>
void try_reading(const Read& read, const std::string& path) {
  try {
    read(path);
  } catch (const InputError& error) {
    require(std::string_view(error.what()).starts_with(path), "a refusal names the file");
  }
}

}  // namespace
}  // namespace fusegrad::host

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace host = fusegrad::host;
  const std::string path = host::path_of(fusegrad::fuzz::as_text(data, size));
  host::try_reading(host::read_messages, path);
  host::try_reading(
      [](const std::string& file) {
        host::Reading reading;
        host::read_targets(file, {.names = {"x", "y"}, .reading = &reading});
      },
      path);
  host::try_reading(host::read_senders, path);
  host::try_reading(
      [](const std::string& file) {
        fusegrad::Numbering senders;
        host::Reading reading;
        host::read_poses(file, senders, reading);
      },
      path);
  return 0;
}
