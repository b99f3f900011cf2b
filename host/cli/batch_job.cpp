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
  std::vector<std::string> read = options.files;
  read.insert(read.end(), other_inputs.begin(), other_inputs.end());
  read.insert(read.end(), {options.steps.senders, options.steps.poses});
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
      terms_(options),
      account_(options, terms_.sensors()) {}

host::OutputFile& BatchJob::output(std::size_t number) {
  if (outputs_[number].is_terminal()) progress_.stop();
  return outputs_[number];
}

host::MessageTable BatchJob::read(const host::MessageTable::Observer& stream) {
  const std::size_t size = total_size(options_.files);
  host::MessageTable messages(options_.files, terms_.read_options(), runtime_,
                              [&](host::MessageTable& so_far) {
                                if (stream && !so_far.names_may_change()) {
                                  if (so_far.first_dim() > 0 && !so_far.rows().empty()) {
                                    terms_.settle(so_far);
                                    stream(so_far);
                                  }
                                  so_far.forget_rows();
                                }
                                if (so_far.waiting_rejects() > kMostWaitingRejects)
                                  account_.record(so_far.take_rejects());
                                progress_.show("read", so_far.rows_read(), so_far.bytes_read(), size);
                              });
  terms_.settle(messages);
  has_every_row_ = !stream;
  return messages;
}

void BatchJob::check_dimension(const host::MessageTable& messages, const Sensors& sensors,
                               const std::optional<Fusion>& fusion, const std::optional<Cost>& cost,
                               int unread_dim) const {
  int dim = std::max(messages.first_dim(), unread_dim);
  for (const Row& row : messages.rows()) dim = std::max<int>(dim, row.dim);
  if (dim == 0) return;
  check_fit(sensors, dim);
  dim = terms_.all_steps().common_dim(sensors, sensors.kept_dim(dim));
  if (cost && !cost->fits(dim)) {
    throw std::invalid_argument(fmt::format(
        "the expression does not fit d = {}: its indices count from 0, and expressions stop at d = 32", dim));
  }
  if (fusion && dim > fusion->max_dim()) {
    throw std::invalid_argument(
        fmt::format("optimal weights stop at d = {}; use --weights equal", fusion->max_dim()));
  }
}

BatchJob::Admitted BatchJob::admit(host::MessageTable& messages, std::span<const Row> rows,
                                   const std::function<Status(const Row&)>& test) {
  Admitted admitted;
  for (const Row& row : rows) {
    const host::Circumstances message = terms_.circumstances(messages, row);
    Status status = host::admit(row.estimate(), terms_.sensors(), &terms_.all_steps(), message);
    if (status == Status::ok && test) status = test(row);
    if (status != Status::ok) {
      set_aside(messages, row, status);
      continue;
    }
    admitted.rows.push_back(&row);
    admitted.columns.append(row.estimate(), terms_.sensors().axes, message, true);
  }
  return admitted;
}

void BatchJob::set_aside(host::MessageTable& messages, const Row& row, Status reason, std::string cause) {
  if (options_.steps.every && !listed_.emplace(row.file, row.line).second) return;
  if (reason == Status::not_positive_definite && cause.empty() && row.dim > 0)
    account_.note_variances(row.estimate());
  messages.set_aside(row, reason, std::move(cause));
}

void BatchJob::show_progress(const host::MessageTable& messages, std::size_t rows_done) {
  if (has_every_row_) progress_.show("finished", rows_done, rows_done, messages.rows().size());
}

host::TableStyle BatchJob::style(const MathsOptions& options, const host::MessageTable& messages, int dim,
                                 std::vector<std::string> names) {
  if (!messages.has_named_columns()) names.clear();
  return {options.output.format(), options.precision, dim, std::move(names)};
}

ExitCode BatchJob::finish(host::MessageTable& messages, std::string_view outcome) {
  progress_.stop();
  account_.record(messages.take_rejects());
  for (host::OutputFile& file : outputs_) file.close();  // No file gets its name unless all are whole.
  account_.commit();
  for (host::OutputFile& file : outputs_) file.commit();
  for (const std::string& warning : terms_.warnings()) fmt::print(stderr, "{}\n", warning);
  return account_.summarise(messages, outcome);
}

void BatchJob::give_up(host::MessageTable& messages) {
  outputs_.clear();
  finish(messages, "used");
}

}  // namespace fusegrad::cli
