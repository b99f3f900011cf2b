// Files of messages, targets, truth, senders and poses, from their lines to their estimates.
//
// Instrument: host/io/{cells,table_estimates,csv_reader,estimate_reader,iso_time,json_estimates}.cpp
// Instrument: host/io/{line_reader,source,table_layout,target_file,header,covariance_columns,reading}.cpp
// Instrument: host/io/{ros_estimates,ros_layout,ros_pose,pose_file,sender_files,sender_table}.cpp
// Instrument: host/io/{derived_columns,derived_table,earth,mean_columns,refusals,truth}.cpp
// Instrument: host/io/{message_selection,message_table}.cpp
#include <array>
#include <numeric>
#include <string>

#include <sys/mman.h>
#include <unistd.h>

#include "fusegrad/arrays.hpp"
#include "fuzz.hpp"
#include "host/io/estimate_reader.hpp"
#include "host/io/input_error.hpp"
#include "host/io/message_table.hpp"
#include "host/io/sender_files.hpp"
#include "host/io/truth.hpp"

namespace fusegrad::host {
namespace {

using fuzz::require;

/// How a run reads its files, and the axes of its results.
struct Setting {
  Reading::Options reading;
  std::vector<std::string> names;
};

/// The length chooses, so that an input stays a plain file.
const Setting& setting_for(std::string_view bytes) {
  static const std::array<Setting, 5> kSettings{{
      {{}, {"x", "y"}},
      {{.renames = {"id=object"}, .axes = {"x", "vx"}, .zero_is_unmeasured = true}, {"x", "vx"}},
      {{.degrees = true, .ticks_in_a_second = 1e3, .spreads = {"1"}, .origin = {48, 11, 500}},
       {"x", "y", "z", "roll", "pitch", "yaw"}},
      {{.radians = true, .max_gap = 1, .spreads = {"1", "east=2"}}, {"x", "y", "z", "rx", "ry", "rz"}},
      {{.degrees = true, .origin = {-90, 180}}, {}},
  }};
  return kSettings[bytes.size() % kSettings.size()];
}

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

void read_rows(const std::string& path, const StateSpace& /*space*/, Reading& reading) {
  Input input(path);
  const auto reader = EstimateReader::open(input, {.reading = &reading});
  reader->for_each_row([&] {
    try {
      read_row(*reader);
    } catch (const MalformedRow& fault) {
      require(*fault.what() != '\0', "a malformed row has a cause");
    }
  });
}

void read_messages(const std::string& path, const StateSpace& /*space*/, Reading& reading) {
  static const Runtime kRuntime({.backend = "cpu", .threads = 1});
  const bool follows_time = reading.options().radians;
  MessageTable table({path},
                     {.keep = follows_time ? Keep::all : Keep::newest,
                      .drops_repeats = true,
                      .time_needed_by = follows_time ? "motion" : "",
                      .keeps_malformed = reading.options().zero_is_unmeasured,
                      .reading = &reading},
                     kRuntime);
  require(table.size() == table.batch().size() && table.size() <= table.rows_read, "a message has its row");
  for (const Reject& reject : table.take_rejects()) require(!reject.cause.empty(), "a reject has a cause");
}

void read_moving_targets(const std::string& path, const StateSpace& space, Reading& reading) {
  TargetRows moving;
  read_targets(path, {.names = space.common(), .angles = space.angles(), .reading = &reading}, {}, &moving);
  if (moving.rows.empty()) return;
  Numbering objects;
  objects.number(moving.rows.front().object);
  const Truth truth(std::move(moving), space.common(), space.common_dim(2), space.angles(),
                    reading.options().max_gap);
  static_cast<void>(truth.table(space, objects));
}

void read_truth(const std::string& path, const StateSpace& space, Reading& reading) {
  const std::size_t dim = space.common_dim(2);
  const Truth truth(
      {path, {.names = space.common(), .angles = space.angles(), .truth = true, .reading = &reading}},
      space.common(), dim, space.angles(), reading.options().max_gap);
  truth.check_ids();
  if (!truth.has_times()) return;
  for (const auto& [object, first, last] : truth.stretches()) {
    std::vector<double> values;
    require(truth.append(*object, std::midpoint(first, last), values) && values.size() == dim,
            "the truth is known throughout a stretch");
  }
}

void read_senders(const std::string& path, const StateSpace& space, Reading& reading) {
  ChannelSteps steps{.names = space.common()};
  const std::size_t dim = space.common_dim(2);
  SenderFile(path, {}, reading).apply_to(steps, {}, dim);
  for (const auto& [sender, own] : steps.senders)
    require(own.bias.size() == dim && own.scale.size() == dim, "each sender has its rows");
}

void read_platforms(const std::string& path, const StateSpace& /*space*/, Reading& reading) {
  Numbering senders;
  read_poses(path, senders, reading);
}

void read_in_every_way(std::string_view bytes) {
  const std::string path = path_of(bytes);
  const Setting& setting = setting_for(bytes);
  const StateSpace space(setting.names);
  for (const auto read :
       {read_rows, read_messages, read_moving_targets, read_truth, read_senders, read_platforms}) {
    Reading reading(setting.reading);
    try {
      read(path, space, reading);
    } catch (const InputError& error) {
      require(std::string_view(error.what()).starts_with(path), "a refusal names the file");
    }
  }
}

}  // namespace
}  // namespace fusegrad::host

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fusegrad::host::read_in_every_way(fusegrad::fuzz::as_text(data, size));
  return 0;
}
