#include <algorithm>
#include <functional>
#include <optional>

#include "host/batch/gradient_batches.hpp"
#include "host/batch/group_batches.hpp"
#include "host/cli/commands.hpp"
#include "host/cli/outputs.hpp"
#include "host/io/csv_writer.hpp"
#include "host/io/target_file.hpp"

namespace fusegrad::cli {
namespace {

using host::MessageTable;

/// A run of the command, once its files are read. `Results` gives each row's.
struct GradientsRun {
  using Results = std::function<host::GradientView(std::size_t row)>;

  const BatchOptions& options;
  const Runtime& runtime;
  const Cost& cost;
  const TargetTable* targets;
  std::optional<Fusion> through;
  MessageTable& messages;

  [[nodiscard]] host::Target target_of(const MessageTable::Row& row) const {
    return through ? host::target_in(targets, messages.object(row))
                   : host::target_in(targets, messages.sender(row), messages.object(row));
  }

  [[nodiscard]] Results evaluate_rows() const {
    auto batches = std::make_shared<host::GradientBatches>();
    for (const auto& row : messages.rows())
      batches->add(cost, options.sensors, messages.estimate(row), target_of(row));
    batches->run(runtime, options.precision);
    return [batches](std::size_t row) { return (*batches)[row]; };
  }

  [[nodiscard]] Results evaluate_groups(const Fusion& fusion) const {
    host::Numbering objects;
    auto batches = std::make_shared<host::GroupBatches>(fusion, options.sensors, options.precision);
    for (const auto& row : messages.rows())
      batches->add(objects.number(messages.object(row)), messages.estimate(row));
    batches->evaluate(runtime, cost, [&](Index group) { return host::target_in(targets, objects[group]); });
    return [batches](std::size_t row) { return batches->member_gradient(row); };
  }

  /// Sets aside the rows that have no result. A sound message also gets its target's fault, which would
  /// send its reader to the wrong file; so each target is tried again with a sound estimate.
  void set_aside_faults(const Results& results) const {
    std::vector<std::pair<std::size_t, std::size_t>> suspects;
    host::GradientBatches retries;
    for (std::size_t i = 0; i < messages.rows().size(); ++i) {
      if (results(i).status == Status::ok) continue;
      const host::Target target = target_of(messages.rows()[i]);
      if (target.estimate == nullptr || cost.info().of_group) {
        messages.set_aside(messages.rows()[i], results(i).status);
        continue;
      }
      const std::size_t dim = target.estimate->mean.size();
      Estimate sound{.mean = std::vector<double>(dim), .cov = std::vector<double>(dim * dim)};
      for (std::size_t axis = 0; axis < dim; ++axis) sound.cov[axis * dim + axis] = 1;
      suspects.emplace_back(i, retries.add(cost, {}, host::view_of(sound), target));
    }
    retries.run(runtime, options.precision);
    for (const auto& [i, retry] : suspects) {
      const MessageTable::Row& row = messages.rows()[i];
      const bool targets_fault = retries[retry].status == results(i).status;
      messages.set_aside(row, results(i).status,
                         targets_fault ? "see object '" + messages.object(row) + "' in the target file" : "");
    }
  }

  void write(host::OutputFile& file, const Results& results) const {
    const auto rows = messages.rows();
    int columns_dim = 0;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const host::GradientView result = results(i);
      if (result.status == Status::ok)
        columns_dim = std::max(columns_dim, static_cast<int>(result.grad_mean.size()));
    }
    host::CsvWriter table(file);
    table.texts({"receiver", "object", "channel", "counter", "cost"});
    table.estimate_header("grad_", columns_dim > 0 ? columns_dim : empty_table_dim(messages, options));
    table.end_row();
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const host::GradientView result = results(i);
      if (result.status != Status::ok) continue;
      table.texts({messages.sender(rows[i]), messages.object(rows[i]), cost.info().name});
      table.integer(rows[i].counter);
      table.number(result.cost, options.precision);
      table.vector(result.grad_mean, columns_dim, options.precision);
      table.matrix(result.grad_cov, static_cast<int>(result.grad_mean.size()), columns_dim,
                   options.precision);
      table.end_row();
    }
  }
};

}  // namespace

ExitCode gradients(const BatchOptions& options, const Cost& cost, const std::string& target_file,
                   std::optional<Fusion> through) {
  if (cost.info().of_group && !through) through = Rule::information;
  const Runtime runtime(options.runtime);
  Outputs outputs(options, target_file);
  const auto targets = target_file.empty() ? std::nullopt : std::optional(host::read_targets(target_file));
  MessageTable messages(options.files, options.keep, runtime);
  check_dimension(messages, options, through);

  const GradientsRun run{options, runtime, cost, targets ? &*targets : nullptr, through, messages};
  const auto results = through ? run.evaluate_groups(*through) : run.evaluate_rows();
  run.set_aside_faults(results);
  run.write(outputs.results(), results);
  return outputs.finish(messages, "answered");
}

}  // namespace fusegrad::cli
