#include "host/cli/batch_job.hpp"

#include <algorithm>
#include <filesystem>
#include <stdexcept>

#include <fmt/format.h>

#include "host/cli/output_names.hpp"

namespace fusegrad::cli {
namespace {

/// Up to here rejects wait, so that those of reading and of computing are listed together, by line.
constexpr std::size_t kMostWaitingRejects = 1 << 14;

std::deque<host::OutputFile> open_outputs(const BatchOptions& options,
                                          const std::vector<std::string>& outputs,
                                          const std::vector<std::string>& other_inputs) {
  options.sensors.check();
  std::vector<std::string> read = options.files;
  read.insert(read.end(), other_inputs.begin(), other_inputs.end());
  std::vector<std::string> written = outputs;
  written.push_back(options.rejects);
  check_names(read, written);
  return {outputs.begin(), outputs.end()};
}

/// 0 if some file has no size, as a pipe has none.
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
                   const std::vector<std::string>& other_inputs)
    : options_(options),
      runtime_(options.runtime),
      outputs_(open_outputs(options, outputs, other_inputs)),
      account_(options) {}

host::OutputFile& BatchJob::output(std::size_t number) {
  if (outputs_[number].is_terminal()) progress_.stop();
  return outputs_[number];
}

host::MessageTable BatchJob::read(const host::MessageTable::Observer& stream) {
  const std::size_t size = total_size(options_.files);
  host::MessageTable messages(options_.files, options_.keep, runtime_, [&](host::MessageTable& so_far) {
    if (stream) {
      stream(so_far);
      so_far.forget_rows();
    }
    if (so_far.waiting_rejects() > kMostWaitingRejects) account_.record(so_far.take_rejects());
    progress_.show("read", so_far.rows_read(), so_far.bytes_read(), size);
  });
  has_every_row_ = !stream;
  return messages;
}

void BatchJob::check_dimension(const host::MessageTable& messages, const Sensors& sensors,
                               const std::optional<Fusion>& fusion, const std::optional<Cost>& cost,
                               int unread_dim) {
  int dim = std::max(messages.first_dim(), unread_dim);
  for (const Row& row : messages.rows()) dim = std::max<int>(dim, row.dim);
  if (dim == 0) return;
  if (!sensors.fits(dim))
    throw std::invalid_argument(fmt::format("--axes and --angles must name axes from 0 to {}", dim - 1));
  if (cost && !cost->fits(sensors.kept_dim(dim))) {
    throw std::invalid_argument(fmt::format(
        "the expression does not fit d = {}: its indices count from 0, and expressions stop at d = 32",
        sensors.kept_dim(dim)));
  }
  if (fusion && sensors.kept_dim(dim) > fusion->max_dim()) {
    throw std::invalid_argument(
        fmt::format("optimal weights stop at d = {}; use --weights equal", fusion->max_dim()));
  }
}

void BatchJob::set_aside(host::MessageTable& messages, const Row& row, Status reason, std::string cause) {
  if (reason == Status::not_positive_definite && cause.empty() && row.dim > 0)
    account_.note_variances(row.estimate());
  messages.set_aside(row, reason, std::move(cause));
}

void BatchJob::show_progress(const host::MessageTable& messages, std::size_t rows_done) {
  if (has_every_row_) progress_.show("finished", rows_done, rows_done, messages.rows().size());
}

ExitCode BatchJob::finish(host::MessageTable& messages, std::string_view outcome) {
  progress_.stop();
  account_.record(messages.take_rejects());
  for (host::OutputFile& file : outputs_) file.close();  // No file gets its name unless all are whole.
  account_.commit();
  for (host::OutputFile& file : outputs_) file.commit();
  return account_.summarise(messages, outcome);
}

}  // namespace fusegrad::cli
