#include <algorithm>
#include <optional>

#include "host/batch/gradient_batches.hpp"
#include "host/cli/commands.hpp"
#include "host/cli/outputs.hpp"
#include "host/io/csv_writer.hpp"
#include "host/io/target_file.hpp"

namespace fusegrad::cli {
namespace {

using host::GradientBatches;
using host::MessageTable;

/// Sets aside the rows that have no result. A sound message also gets its target's fault, which would
/// send its reader to the wrong file; so each is tried again with a sound estimate in its place.
void set_aside_faults(MessageTable& messages, const GradientBatches& results, const Cost& cost,
                      const TargetTable* targets, const Runtime& runtime, Precision precision) {
  std::vector<std::size_t> faulty;
  GradientBatches retries;
  for (std::size_t i = 0; i < messages.rows().size(); ++i) {
    if (results[i].status == Status::ok) continue;
    const MessageTable::Row& row = messages.rows()[i];
    Estimate sound{.mean = std::vector<double>(row.dim), .cov = std::vector<double>(row.dim * row.dim)};
    for (std::size_t axis = 0; axis < row.dim; ++axis) sound.cov[axis * row.dim + axis] = 1;
    retries.add(cost, host::view_of(sound), targets, messages.sender(row), messages.object(row));
    faulty.push_back(i);
  }
  retries.run(runtime, precision);
  for (std::size_t k = 0; k < faulty.size(); ++k) {
    const MessageTable::Row& row = messages.rows()[faulty[k]];
    const Status reason = results[faulty[k]].status;
    const bool targets_fault = retries[k].status == reason;
    messages.set_aside(row, reason,
                       targets_fault ? "see object '" + messages.object(row) + "' in the target file" : "");
  }
}

void write_gradients(host::OutputFile& file, const MessageTable& messages, const GradientBatches& results,
                     std::string_view channel, Precision precision) {
  const auto rows = messages.rows();
  int columns_dim = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (results[i].status == Status::ok) columns_dim = std::max(columns_dim, static_cast<int>(rows[i].dim));
  }
  host::CsvWriter table(file);
  table.texts({"receiver", "object", "channel", "counter", "cost"});
  table.estimate_header("grad_", columns_dim > 0 ? columns_dim : messages.first_dim());
  table.end_row();
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const host::GradientView result = results[i];
    if (result.status != Status::ok) continue;
    table.texts({messages.sender(rows[i]), messages.object(rows[i]), channel});
    table.integer(rows[i].counter);
    table.number(result.cost, precision);
    table.vector(result.grad_mean, columns_dim, precision);
    table.matrix(result.grad_cov, static_cast<int>(rows[i].dim), columns_dim, precision);
    table.end_row();
  }
}

}  // namespace

ExitCode gradients(const BatchOptions& options, const Cost& cost, const std::string& target_file) {
  const Runtime runtime(options.runtime);
  Outputs outputs(options, target_file);
  const auto table = target_file.empty() ? std::nullopt : std::optional(host::read_targets(target_file));
  const TargetTable* targets = table ? &*table : nullptr;
  MessageTable messages(options.files, options.keep, runtime);

  GradientBatches results;
  for (const MessageTable::Row& row : messages.rows()) {
    results.add(cost, messages.estimate(row), targets, messages.sender(row), messages.object(row));
  }
  results.run(runtime, options.precision);

  set_aside_faults(messages, results, cost, targets, runtime, options.precision);
  write_gradients(outputs.results(), messages, results, cost.info().name, options.precision);
  return outputs.finish(messages, "answered");
}

}  // namespace fusegrad::cli
