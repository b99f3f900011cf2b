#include "host/cli/batch_job.hpp"

#include <algorithm>
#include <filesystem>
#include <stdexcept>

#include <fmt/format.h>

#include "host/cli/batch_flags.hpp"

namespace fusegrad::cli {
namespace {

/// Up to here rejects wait, so that those of reading and of computing are listed together, by line.
constexpr std::size_t kMostWaitingRejects = 1 << 14;

std::deque<host::OutputFile> open_outputs(const BatchOptions& options,
                                          const std::vector<std::string>& outputs,
                                          const std::vector<host::Options>& channels,
                                          const std::string& config) {
  std::vector<std::string> read = options.files;
  read.push_back(config);
  for (const host::Options& own : channels.empty() ? std::vector<host::Options>{options} : channels)
    read.insert(read.end(), {own.senders.name, own.poses.name, own.target.name, own.truth.name});
  std::vector<std::string> written = outputs;
  written.push_back(options.rejects);
  check_names(read, written);
  std::deque<host::OutputFile> files;
  for (const std::string& path : outputs) files.emplace_back(path, options.use == host::kForShare);
  return files;
}

/// A cell that cannot be read is a fault unless every channel drops its axis.
host::Reading reading_for(host::Options options, const std::vector<host::Options>& channels) {
  const auto is_as_first = [&](const host::Options& own) { return own.axes == channels[0].axes; };
  if (!channels.empty() && std::ranges::all_of(channels, is_as_first)) options.axes = channels[0].axes;
  for (const host::Options& own : channels) {
    options.radians = options.radians || own.radians;
    options.renames.insert(options.renames.end(), own.renames.begin(), own.renames.end());
    options.steps.degrees = options.steps.degrees || own.steps.degrees;
    if (own.has("origin") && !options.origin.empty() && own.origin != options.origin)
      throw std::invalid_argument("--config needs channels that agree in origin; give each its own file");
    if (own.has("origin")) options.origin = own.origin;
    if (!own.has("time_unit")) continue;
    if (options.has("time_unit") && options.time_unit != own.time_unit)
      throw std::invalid_argument("--config needs channels that agree in time_unit; give each its own file");
    options.time_unit = own.time_unit;
    options.given.emplace("time_unit");
  }
  return host::reading_of(options);
}

/// Returns 0 if some file has no size, as a pipe has none.
std::size_t total_size(const std::vector<std::string>& paths) {
  std::size_t total = 0;
  for (const std::string& path : paths) {
    std::error_code error;
    total += std::filesystem::file_size(path == "-" ? "/dev/stdin" : path, error);
    if (error) return 0;
  }
  return total;
}

}  // namespace

BatchJob::BatchJob(const BatchOptions& options, const std::vector<std::string>& outputs,
                   const std::vector<host::Options>& channels, const std::string& config)
    : options_(options),
      runtime_(options.runtime),
      outputs_(open_outputs(options, outputs, channels, config)),
      reading_(reading_for(options, channels)),
      rejects_(options) {
  if (channels.empty()) setups_.emplace_back(options, &reading_);
  for (const host::Options& channel : channels) setups_.emplace_back(channel).reading().join(reading_);
  if (std::ranges::none_of(setups_, &host::Setup::compares_poses)) reading_.frames().ignore();
  if (std::ranges::any_of(setups_, &host::Setup::has_transforms)) reading_.frames().expect_transforms();
}

host::OutputFile& BatchJob::output(std::size_t number) {
  if (outputs_[number].is_terminal()) progress_.stop();
  return outputs_[number];
}

/// Reads what any channel needs.
host::ReadOptions BatchJob::read_options() {
  const auto timed = std::ranges::find_if(setups_, &host::Setup::uses_time);
  host::ReadOptions all = (timed != setups_.end() ? *timed : setups_.front()).read_options();
  for (const host::Setup& setup : setups_) {
    const host::ReadOptions own = setup.read_options();
    if (own.keep == Keep::all) all.keep = Keep::all;
    all.keeps_sightings = all.keeps_sightings && own.keeps_sightings;
    all.drops_repeats = all.drops_repeats && own.drops_repeats;
    all.needs_ids = all.needs_ids || own.needs_ids;
    if (all.names.empty()) all.names = own.names;
    if (!own.names.empty() && own.names != all.names)
      throw std::invalid_argument("--config needs channels that agree in names; give each its own file");
  }
  all.reading = &reading_;
  return all;
}

BatchJob::Messages BatchJob::read(const Messages::Observer& stream) {
  const std::size_t size = total_size(options_.files);
  Messages messages({options_.files.begin(), options_.files.end()}, read_options(), runtime_,
                    [&](Messages& so_far) {
                      if (stream && !so_far.names_may_change()) {
                        if (so_far.first_dim() > 0 && so_far.size() > 0) stream(so_far);
                        so_far.forget_rows();
                        is_listed_.clear();
                      }
                      if (so_far.waiting_rejects() > kMostWaitingRejects)
                        rejects_.record(so_far.take_rejects());
                      progress_.show("read", so_far.rows_read, so_far.bytes_read, size);
                    });
  messages.require_listed_sender();
  has_every_row_ = !stream;
  return messages;
}

host::Job BatchJob::job_for(const Messages& messages, std::size_t channel, int unread_dim) {
  host::Job job = setups_[channel].job_for(messages, unread_dim);
  job.tests_agreement = true;
  if (channel == 0) rejects_.advise_for(job);
  return job;
}

std::vector<Index> BatchJob::admit(Messages& messages, const host::Preprocessor& preprocessor,
                                   const std::function<Status(Index)>& test) {
  std::vector<Index> rows;
  for (Index row = 0; std::cmp_less(row, messages.size()); ++row) {
    Status status = preprocessor.admit(messages.batch(), row);
    if (status == Status::ok && test) status = test(row);
    status == Status::ok ? rows.push_back(row) : set_aside(messages, row, status);
  }
  return rows;
}

void BatchJob::set_aside(Messages& messages, Index row, Status reason, std::string cause) {
  const host::EstimateView estimate = host::view_of(messages.batch(), row);
  is_listed_.resize(messages.size());
  if (is_listed_[row] || estimate.dim() == 0) return;
  is_listed_[row] = true;
  if (reason == Status::superseded) return static_cast<void>(++messages.superseded);
  if (reason == Status::malformed && cause.empty() && std::ranges::count(messages.names(), "range") > 0)
    cause = "the range is negative";
  if (reason == Status::no_pose && cause.empty() && !options_.poses.empty())
    cause = "the poses have none for this sender at this time, or have a hole there; see --max-gap";
  const host::SenderFile* senders = setups_.front().senders();
  if (reason == Status::dimension_mismatch && cause.empty() && senders != nullptr && senders->has_levers())
    cause =
        "a lever needs the message's orientation, or a track that has one; and with a velocity, the rates of "
        "its angles";
  if (reason == Status::not_positive_definite && cause.empty()) rejects_.note_variances(estimate);
  messages.set_aside(row, reason, std::move(cause));
}

void BatchJob::show_progress(const Messages& messages, std::size_t rows_done) {
  rows_done = std::min(rows_done, messages.size());
  if (has_every_row_) progress_.show("finished", rows_done, rows_done, messages.size());
}

host::TableStyle BatchJob::style(const Messages& messages, int dim, std::vector<std::string> names) const {
  if (!messages.has_named_columns()) names.clear();
  return {options_.output.format(), options_.job.precision, dim, std::move(names)};
}

ExitCode BatchJob::finish(Messages& messages, std::string_view outcome) {
  progress_.stop();
  rejects_.record(messages.take_rejects());
  for (host::OutputFile& file : outputs_) file.close();  // No file gets its name unless all are whole.
  rejects_.commit();
  for (host::OutputFile& file : outputs_) file.commit();
  for (const std::string& warning : reading_.warnings()) fmt::print(stderr, "{}\n", warning);
  const ExitCode code = rejects_.summarise(messages, outcome);
  if (reading_.frame() != nullptr && options_.origin.empty()) {
    const auto [latitude, longitude, height] = reading_.frame()->origin();
    fmt::print(stderr, "x and y are metres east and north, as under --origin={},{},{}\n", latitude, longitude,
               height);
  }
  return code;
}

void BatchJob::give_up(Messages& messages) {
  outputs_.clear();
  finish(messages, "used");
}

}  // namespace fusegrad::cli
