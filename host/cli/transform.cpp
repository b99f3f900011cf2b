#include <memory>
#include <optional>
#include <unordered_map>

#include "host/cli/batch_job.hpp"
#include "host/cli/commands.hpp"
#include "host/io/input_error.hpp"

namespace fusegrad::cli {
namespace {

/// Unless rows can be superseded, it writes them while the rest is still unread.
class TransformRun {
 public:
  explicit TransformRun(const MathsOptions& options) : options_(options) {}

  ExitCode run() {
    const host::MessageTable::Observer stream = [&](host::MessageTable& so_far) { convert(so_far); };
    host::MessageTable messages = job_.read(options_.keep == host::Keep::all ? stream : nullptr);
    convert(messages);
    const ExitCode code = job_.finish(messages, "transformed");
    if (went_back_) {
      fmt::print(stderr,
                 "Some rows are out of time order, or their counter is. To get the newest by time\n"
                 "from these results, drop the column counter, or run transform with --keep newest.\n");
    }
    return code;
  }

 private:
  host::EstimateWriter& table_for(const host::MessageTable& messages) {
    if (table_) return *table_;
    const Sensors& sensors = terms_.sensors();
    job_.check_dimension(messages, sensors, std::nullopt);
    dim_ = terms_.all_steps().common_dim(sensors, terms_.all_steps().dim);
    has_epochs_ = messages.has_epochs();
    std::vector<std::string_view> labels{"sender", "object", "counter", "time"};
    if (has_epochs_) labels.emplace_back("epoch");
    table_.emplace(job_.output().sink(),
                   BatchJob::style(options_, messages, dim_, terms_.common_names(sensors)), labels);
    table_->write_header();
    return *table_;
  }

  void convert(host::MessageTable& messages) {
    table_for(messages);
    for (std::size_t done = 0; done < messages.rows().size();) {
      const auto rows = messages.slice_from(done);
      convert(messages, job_.admit(messages, rows));
      job_.show_progress(messages, done += rows.size());
    }
  }

  void convert(host::MessageTable& messages, const BatchJob::Admitted& admitted) {
    const host::Steps& steps = terms_.all_steps();
    const auto call =
        admitted.columns.call({.name = "to_common", .sensors = terms_.sensors()}, &steps, options_.precision);
    Results results = job_.runtime().apply(call.operation, call.arrays);
    const auto mean = host::take<double>(results, "new_mean");
    const auto cov = host::take<double>(results, "new_cov");
    const std::size_t dim = dim_;
    for (std::size_t i = 0; i < admitted.rows.size(); ++i) {
      const BatchJob::Row& row = *admitted.rows[i];
      if (const Status status = results.get<Status>("status")[i]; status != Status::ok) {
        job_.set_aside(messages, row, status);
        continue;
      }
      if (row.epoch != 0 && !has_epochs_) {
        throw host::InputError(
            messages.paths()[row.file], row.line,
            "this row has an epoch, but the header is written already; put its file first");
      }
      if (row.order == host::MessageTable::Order::time) note_time(messages, row);
      table_for(messages).write({messages.sender(row), messages.object(row), row.counter,
                                 steps.corrected_time(terms_.circumstances(messages, row)), row.epoch},
                                {host::row_of(mean, i, dim), host::row_of(cov, i, dim * dim)});
    }
  }

  void note_time(const host::MessageTable& messages, const BatchJob::Row& row) {
    const std::pair now(row.time, row.counter);
    auto& latest = latest_.try_emplace(messages.sender(row) + '\n' + messages.object(row), now).first->second;
    went_back_ = went_back_ || (now.first < latest.first) != (now.second < latest.second);
    latest = now;
  }

  const MathsOptions& options_;
  BatchJob job_{options_, {options_.output.path}};
  Terms& terms_ = job_.terms();
  std::optional<host::EstimateWriter> table_;
  int dim_ = 0;
  bool has_epochs_ = false;
  /// The time and the counter of each sender and object, for rows that go by their time
  std::unordered_map<std::string, std::pair<double, std::uint64_t>> latest_;
  bool went_back_ = false;
};

Command::Run declare_transform(Flags& flags) {
  const auto options = std::make_shared<MathsOptions>();
  options->keep = host::Keep::all;
  options->steps.writes_times = true;
  add_flags(flags, *options);
  return [options] { return TransformRun(*options).run(); };
}

}  // namespace

Command transform_command() {
  return {.name = "transform",
          .summary = "Each message in the common frame, from its sender's own",
          .examples = {"fusegrad transform sightings.csv --poses poses.csv -o positions.csv"},
          .declare = declare_transform};
}

}  // namespace fusegrad::cli
