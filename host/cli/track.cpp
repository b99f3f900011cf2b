#include "host/cli/track.hpp"

#include <algorithm>
#include <memory>
#include <numeric>
#include <tuple>

#include "host/cli/batch_job.hpp"
#include "host/cli/commands.hpp"
#include "host/cli/printers.hpp"

namespace fusegrad::cli {
namespace {

using Row = BatchJob::Row;

/// Every message goes into one call, with its object as its group.
class TrackRun {
 public:
  explicit TrackRun(const MathsOptions& options) : options_(options) {
    job_.check_dimension(messages_, terms_.sensors(), std::nullopt);
    admitted_ = job_.admit(messages_, messages_.rows());
    for (const Row* row : admitted_.rows) group_.push_back(row->object);
    call_ = admitted_.columns.call({.name = "track", .sensors = terms_.sensors()}, &terms_.all_steps(),
                                   options.precision, {{"group", group_}});
  }

  ExitCode write_states() {
    const bool resamples = options_.steps.every.has_value();
    Results results =
        resamples ? job_.runtime().resample(call_.operation, call_.arrays, options_.steps.every.value_or(0))
                  : job_.runtime().apply(call_.operation, call_.arrays);
    const std::vector<Status>& status = results.get<Status>("status");
    set_aside(status);
    const std::vector<Index>& segment = results.get<Index>("segment");
    const std::vector<Index>& group = resamples ? results.get<Index>("group") : group_;
    const std::vector<double> time = resamples ? results.get<double>("time") : corrected_times();
    const auto mean = host::take<double>(results, "new_mean");
    const auto cov = host::take<double>(results, "new_cov");
    const std::size_t dim = results_of(call_.operation, call_.arrays).at("new_mean").shape.back();

    std::vector<std::size_t> order(segment.size());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](std::size_t i) { return !resamples && status[i] != Status::ok; });
    std::ranges::stable_sort(order, {}, [&](std::size_t i) { return std::tuple(group[i], time[i]); });

    std::vector<std::string_view> labels{"object", "segment", "time"};
    if (!resamples) labels.insert(labels.end(), {"sender", "counter"});
    const auto style =
        BatchJob::style(options_, messages_, static_cast<int>(dim), result_names(call_.operation));
    host::EstimateWriter(job_.output().sink(), style, labels).write_header();
    print(order.size(), dim, [&](std::size_t begin, std::size_t end, const host::TextSink& sink) {
      host::EstimateWriter table(sink, style, labels);
      for (const std::size_t i : std::span(order).subspan(begin, end - begin)) {
        const Row& row = *admitted_.rows[resamples ? 0 : i];
        table.write({messages_.object(group[i]), static_cast<std::uint64_t>(segment[i]), time[i],
                     messages_.sender(row), row.counter},
                    {host::row_of(mean, i, dim), host::row_of(cov, i, dim * dim)});
      }
    });
    return job_.finish(messages_, "tracked");
  }

  ExitCode write_gradients() {
    const host::TimedGradients results(
        job_.runtime().apply(call_.operation, call_.arrays, host::wanted_gradients(terms_.steps())));
    set_aside(results.status);
    const host::Steps& steps = terms_.all_steps();
    auto style = BatchJob::style(options_, messages_, steps.dim, steps.kept_names(terms_.sensors()));
    style.has_grad_time = true;
    host::GradientWriter(job_.output().sink(), style).write_header();
    const Channel channel{"innovation"};
    print(results.status.size(), steps.dim,
          [&](std::size_t begin, std::size_t end, const host::TextSink& sink) {
            host::GradientWriter table(sink, style);
            for (std::size_t i = begin; i < end; ++i) {
              const Row& row = *admitted_.rows[i];
              if (results.status[i] == Status::ok)
                table.write({messages_.sender(row), messages_.object(row), row.counter, row.epoch}, channel,
                            results.row(i, steps.dim));
            }
          });
    return job_.finish(messages_, "answered");
  }

 private:
  void set_aside(const std::vector<Status>& status) {
    for (std::size_t i = 0; i < status.size(); ++i) {
      if (status[i] != Status::ok) job_.set_aside(messages_, *admitted_.rows[i], status[i]);
    }
  }

  std::vector<double> corrected_times() {
    std::vector<double> times;
    times.reserve(admitted_.rows.size());
    for (const Row* row : admitted_.rows)
      times.push_back(terms_.all_steps().corrected_time(terms_.circumstances(messages_, *row)));
    return times;
  }

  void print(std::size_t rows, std::size_t dim, const Printers::Print& some) {
    Printers(options_.runtime.threads).print(rows, dim, some, [&](std::size_t end, std::string_view text) {
      job_.output().write(text);
      job_.show_progress(messages_, messages_.rows().size() * end / rows);
    });
  }

  const MathsOptions& options_;
  BatchJob job_{options_, {options_.output.path}};
  Terms& terms_ = job_.terms();
  host::MessageTable messages_ = job_.read();
  BatchJob::Admitted admitted_;
  std::vector<Index> group_;
  host::MessageColumns::Call call_;
};

Command::Run declare_track(Flags& flags) {
  const auto options = std::make_shared<MathsOptions>();
  options->keep = host::Keep::all;
  add_gate_flag(flags, options->sensors);
  add_motion_flags(flags, options->steps);
  add_replay_flag(flags, options->steps);
  flags.named("--motion").required();
  add_track_flags(flags, options->steps);
  flags.add("--smooth", &options->steps.motion.smooth, "Give each row the estimate from its whole segment");
  add_flags(flags, *options);
  return [options] {
    if (options->keep != host::Keep::all)
      throw std::invalid_argument("a track uses every message, so it needs --keep all");
    return TrackRun(*options).write_states();
  };
}

}  // namespace

ExitCode write_innovations(MathsOptions options) {
  options.keep = host::Keep::all;
  return TrackRun(options).write_gradients();
}

Command track_command() {
  return {.name = "track",
          .summary = "One track for each moving object, from every sender's messages",
          .examples = {"fusegrad track messages.csv --motion constant-velocity --process-noise 0.5 --smooth"},
          .declare = declare_track};
}

}  // namespace fusegrad::cli
