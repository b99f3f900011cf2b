#include <algorithm>

#include "host/batch/group_batches.hpp"
#include "host/cli/commands.hpp"
#include "host/cli/outputs.hpp"
#include "host/io/csv_writer.hpp"

namespace fusegrad::cli {

ExitCode fuse(const BatchOptions& options, const Fusion& fusion, GroupBy by) {
  const Runtime runtime(options.runtime);
  Outputs outputs(options);
  host::MessageTable messages(options.files, options.keep, runtime);
  check_dimension(messages, options, fusion);
  const auto rows = messages.rows();

  host::Numbering groups;
  host::GroupBatches results(fusion, options.sensors, options.precision);
  for (const auto& row : rows) {
    results.add(groups.number(by == GroupBy::object ? messages.object(row) : messages.sender(row)),
                messages.estimate(row));
  }
  results.fuse(runtime);

  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (const Status status = results.member_status(i); status != Status::ok)
      messages.set_aside(rows[i], status);
  }
  int columns_dim = 0;
  for (Index group = 0; group < groups.size(); ++group) {
    const auto [count, fused] = results.group(group);
    if (count > 0) columns_dim = std::max(columns_dim, fused.dim());
  }

  host::CsvWriter table(outputs.results());
  table.texts({by == GroupBy::object ? "object" : "sender", "count"});
  table.estimate_header("", columns_dim > 0 ? columns_dim : empty_table_dim(messages, options));
  table.end_row();
  for (Index group = 0; group < groups.size(); ++group) {
    const auto [count, fused] = results.group(group);
    if (count == 0) continue;
    table.text(groups[group]);
    table.integer(count);
    table.vector(fused.mean, columns_dim, Precision::f64);
    table.matrix(fused.cov, fused.dim(), columns_dim, options.precision);
    table.end_row();
  }
  return outputs.finish(messages, "fused");
}

}  // namespace fusegrad::cli
