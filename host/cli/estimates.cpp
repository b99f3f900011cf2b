/// The commands that write estimates or groups: fuse, track, transform and associate.
#include <algorithm>
#include <memory>
#include <optional>

#include <fmt/ranges.h>

#include "host/arrays/array_rows.hpp"
#include "host/cli/batch_job.hpp"
#include "host/cli/command.hpp"
#include "host/cli/fit_table.hpp"
#include "host/cli/printers.hpp"
#include "host/io/result_table.hpp"
#include "host/pipeline/pipeline.hpp"

namespace fusegrad::cli {
namespace {

using host::Task;

/// If no row can be superseded and each stands alone, rows are written while the rest is still unread.
class EstimatesRun {
 public:
  explicit EstimatesRun(const BatchOptions& options) : options_(options) {}

  ExitCode run(std::string_view outcome) {
    const Messages::Observer stream = [&](Messages& so_far) { process(so_far); };
    Messages messages =
        job_.read(task_ == Task::transform && options_.job.keep == Keep::all ? stream : nullptr);
    process(messages);
    const ExitCode code = job_.finish(messages, outcome);
    if (!pipeline_->learnt_process_noise().empty())
      fmt::print(stderr, "The process noise was learnt from the messages: --process-noise {}\n",
                 fmt::join(pipeline_->learnt_process_noise(), ","));
    const host::Preprocessor& preprocessor = pipeline_->preprocessor();
    print_fits(fits_, preprocessor.tells_senders() ? preprocessor.senders() : messages.batch().senders, true);
    return code;
  }

 private:
  using Messages = host::MessageTable;

  void process(Messages& messages) {
    if (!pipeline_) {
      pipeline_ = std::make_unique<host::Pipeline>(job_.job_for(messages));
      has_epochs_ = messages.has_epochs();
    }
    const host::ResultTable table(pipeline_->job(), has_epochs_);
    pipeline_->for_each_part(job_.runtime(), messages.batch(), host::counting(messages.size()),
                             [&](const host::ResultBatch& results) {
                               job_.note_agreements(results);
                               fits_ = results.fits;
                               for (std::size_t member = 0; const Index row : results.groups.rows)
                                 note_member(messages, row, results.status(member++));
                               write(messages, table, results);
                             });
  }

  void note_member(Messages& messages, Index row, Status status) {
    if (status != Status::ok) return job_.set_aside(messages, row, status);
    if (task_ != Task::transform) return;
    if (messages.batch().epoch[row] != 0 && !has_epochs_)
      messages.refuse(row, "this row has an epoch, but the header is written already; put its file first");
  }

  /// The columns have room for the largest fused estimate.
  [[nodiscard]] host::TableStyle style_for(const Messages& messages, const host::ResultBatch& results) const {
    if (task_ == Task::associate) return {.format = options_.output.format()};
    int dim = 0;
    for (std::size_t group = 0; group < results.of_groups.size(); ++group) {
      if (const host::ResultView fused = results.group(group); fused.count > 0)
        dim = std::max(dim, fused.estimate.dim());
    }
    host::TableStyle style =
        job_.style(messages, dim > 0 ? dim : pipeline_->result_dim(), pipeline_->result_names());
    style.means = {style.names, job_.reading(), messages.has_quaternions()};
    return style;
  }

  void write(const Messages& messages, const host::ResultTable& table, const host::ResultBatch& results) {
    std::vector<std::string_view> labels;
    for (const host::Label label : table.labels()) labels.push_back(name_of(label));
    const std::string_view type = task_ == Task::associate ? "association" : "info";
    if (!style_) {
      style_ = style_for(messages, results);
      host::EstimateWriter(job_.output().sink(), *style_, labels, type).write_header();
    }
    const std::vector<Index> order = table.order(messages.batch(), results);
    const auto print = [&, &style = *style_](std::size_t begin, std::size_t end, const host::TextSink& sink) {
      host::EstimateWriter writer(sink, style, labels, type);
      std::vector<host::EstimateWriter::Cell> cells;
      for (const Index number : std::span(order).subspan(begin, end - begin)) {
        const host::ResultRow row = table.row(results, number);
        if (task_ == Task::fuse ? row.result.count == 0 : row.result.status != Status::ok) continue;
        cells.clear();
        for (const host::Label label : table.labels()) cells.push_back(cell_of(label, messages.batch(), row));
        writer.write(cells, row.result.estimate);
      }
    };
    const std::size_t rows = results.groups.rows.size();
    printers_.print(order.size(), style_->columns_dim, print, [&](std::size_t end, std::string_view text) {
      job_.output().write(text);
      job_.show_progress(messages, rows_done_ + rows * end / order.size());
    });
    rows_done_ += rows;
  }

  const BatchOptions& options_;
  Task task_ = options_.job.task;
  BatchJob job_{options_};
  Printers printers_{options_.runtime.threads};
  std::unique_ptr<host::Pipeline> pipeline_;
  std::optional<host::TableStyle> style_;  ///< Once the header is written
  std::vector<SenderFit> fits_;
  std::size_t rows_done_ = 0;
  bool has_epochs_ = false;
};

/// Completes a command. `outcome` says in the summary what became of the rows that were used.
Command with_run(host::Use use, const char* outcome, Command command) {
  const auto options = std::make_shared<BatchOptions>(use);
  command.flags = flags_of(*options, std::move(command.flags));
  command.run = [=] { return EstimatesRun(*options).run(outcome); };
  return command;
}

}  // namespace

Command fuse_command() {
  static std::vector<std::string>
      unused;  // The conformance cases (tests/cli) give their targets to fuse too.
  return with_run(host::kForFuse, "fused",
                  {.name = "fuse",
                   .summary = "One estimate for each object or sender",
                   .examples = {"fusegrad fuse messages.csv -o map.csv"},
                   .reference = rules_help(),
                   .flags = {{"--target", &unused, "Has no effect on a fusion"}},
                   .required = {"FILE"}});
}

Command track_command() {
  return with_run(
      host::kForTrack, "tracked",
      {.name = "track",
       .summary = "One track for each moving object, from every sender's messages",
       .examples = {"fusegrad track messages.csv --smooth -o tracks.csv"},
       .reference = "With no --motion it is constant-velocity. A process noise that is not given is learnt.",
       .required = {"FILE"}});
}

Command transform_command() {
  return with_run(host::kForTransform, "transformed",
                  {.name = "transform",
                   .summary = "Each message in the common frame, from its sender's own",
                   .examples = {"fusegrad transform sightings.csv --poses poses.csv -o positions.csv"},
                   .required = {"FILE"}});
}

Command associate_command() {
  return with_run(host::kForAssociate, "associated",
                  {.name = "associate",
                   .summary = "Which messages are about one object, for senders that share no ids",
                   .examples = {"fusegrad associate tracks.csv --scene frame --gate 0.999"},
                   .required = {"FILE", "--gate"}});
}

}  // namespace fusegrad::cli
