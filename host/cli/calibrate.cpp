#include "fusegrad/calibrate.hpp"

#include <algorithm>
#include <memory>
#include <optional>
#include <set>

#include <fmt/format.h>

#include "host/cli/batch_job.hpp"
#include "host/cli/calibration_table.hpp"
#include "host/cli/commands.hpp"
#include "host/io/target_file.hpp"

namespace fusegrad::cli {
namespace {

struct CalibrateOptions : MathsOptions {
  std::string anchor;
  std::string target;
};

class CalibrateRun {
 public:
  explicit CalibrateRun(const CalibrateOptions& options) : options_(options) {
    job_.check_dimension(messages_, terms_.sensors(), std::nullopt);
    if (!options.target.empty())
      targets_ = host::read_targets(options.target, terms_.common_names(terms_.sensors()), &terms_.reading());
    admitted_ =
        job_.admit(messages_, messages_.rows(), [&](const BatchJob::Row& row) { return fit_of_target(row); });
  }

  ExitCode run() {
    std::vector<Index> sender;
    std::vector<Index> group;
    host::TargetColumns targets;
    for (const BatchJob::Row* row : admitted_.rows) {
      sender.push_back(terms_.circumstances(messages_, *row).sender);
      group.push_back(row->object);
      if (targets_) targets.append(target_of(*row).estimate, Cost("nll"), common_dim());
    }
    if (sender.empty()) return refuse_to_fit();
    ArrayViews arrays{{"sender", sender}, {"group", targets_ ? targets.index : group}};
    if (targets_) arrays.insert({{"target_mean", targets.rows.mean}, {"target_cov", targets.rows.cov}});
    const auto call =
        admitted_.columns.call({.name = {}, .sensors = terms_.sensors()}, &steps_, Precision::f64, arrays);
    const Calibration found = calibrate(job_.runtime(), call.operation, call.arrays,
                                        {.learn = options_.steps.learn,
                                         .anchor = anchor_among(sender),
                                         .progress = [&](const CalibrationProgress& now) { show(now); }});
    report_round();
    for (std::size_t i = 0; i < found.status.size(); ++i) {
      if (found.status[i] != Status::ok) job_.set_aside(messages_, *admitted_.rows[i], found.status[i]);
    }
    if (std::ranges::count(found.status, Status::ok) == 0) return refuse_to_fit();
    return write(found, call.operation, {sender.begin(), sender.end()});
  }

 private:
  [[nodiscard]] int common_dim() const { return steps_.common_dim(terms_.sensors(), steps_.dim); }

  [[nodiscard]] host::Target target_of(const BatchJob::Row& row) const {
    return host::target_in(targets_ ? &*targets_ : nullptr, messages_.sender(row), messages_.object(row));
  }

  [[nodiscard]] Status fit_of_target(const BatchJob::Row& row) const {
    return targets_ ? target_of(row).fit(common_dim()) : Status::ok;
  }

  [[nodiscard]] std::optional<Index> anchor_among(const std::vector<Index>& senders) const {
    if (options_.anchor.empty()) return {};
    const auto number = steps_.senders.find(options_.anchor);
    if (number && std::ranges::count(senders, *number) > 0) return number;
    throw std::invalid_argument(
        fmt::format("--anchor is '{}', but no message is from that sender; one that is there is '{}'",
                    options_.anchor, steps_.senders[senders.front()]));
  }

  ExitCode refuse_to_fit() {
    job_.give_up(messages_);
    throw std::runtime_error("no message is left to calibrate on");
  }

  [[nodiscard]] std::string state() const {
    return fmt::format("round {}: cost {:.6g} on {} rows, after {} evaluations", latest_.round, latest_.cost,
                       latest_.rows, latest_.evaluations);
  }

  void report_round() {
    if (latest_.round > 0) job_.progress().report(state());
  }

  void show(const CalibrationProgress& now) {
    if (now.round != latest_.round) report_round();
    latest_ = now;
    job_.progress().show(state());
  }

  ExitCode write(const Calibration& found, const Operation& settings, const std::set<Index>& heard) {
    std::vector<Index> senders;
    for (Index number = 0; number < steps_.senders.size(); ++number) {
      if (heard.contains(number) || terms_.describes(steps_.senders[number])) senders.push_back(number);
    }
    const std::vector<std::string> axes =
        BatchJob::style(options_, messages_, steps_.dim, settings.names).names;
    const CalibrationTable table(found, settings, options_.steps.learn, axes);
    table.write(job_.output().sink(), steps_.senders, senders);
    const ExitCode code = job_.finish(messages_, "used");

    fmt::print(stderr, "The cost of those went from {:.9g} to {:.9g}.\n", found.cost_before, found.cost);
    if (const std::string lacking = table.undetermined(steps_.senders, senders); !lacking.empty()) {
      fmt::print(
          stderr,
          "The data cannot determine these, so they are left at their start: {}. Learn less, or add {}.\n",
          lacking,
          options_.anchor.empty() && !targets_ ? "--anchor SENDER or --target FILE" : "more varied data");
    }
    if (!found.has_exact_errors)
      fmt::print(stderr, "With so many unknowns, the standard errors are approximate.\n");
    if (!found.converged)
      fmt::print(stderr,
                 "The fit did not converge, so do not trust these values. Give better starting values, learn "
                 "less, or add --gate 0.999.\n");
    return code;
  }

  const CalibrateOptions& options_;
  BatchJob job_{options_, {options_.output.path}, {options_.target}};
  Terms& terms_ = job_.terms();
  const host::Steps& steps_ = terms_.all_steps();
  host::MessageTable messages_ = job_.read();
  std::optional<TargetTable> targets_;
  BatchJob::Admitted admitted_;
  CalibrationProgress latest_;
};

Command::Run declare_calibrate(Flags& flags) {
  const auto options = std::make_shared<CalibrateOptions>();
  options->keep = host::Keep::all;
  flags
      .add("--learn", &options->steps.learn,
           "Any of scale or axis-scale, bias, delay, mount, process-noise, and a model's parameters")
      .split_at_commas()
      .required();
  flags.add("--anchor", &options->anchor, "Hold this sender's bias, mount and delay");
  flags.add("--target", &options->target,
            "Where the objects truly are (default: go by how the messages disagree)");
  add_gate_flag(flags, options->sensors);
  add_motion_flags(flags, options->steps);
  add_track_flags(flags, options->steps);
  add_flags(flags, *options);
  return [options] {
    if (options->output.format() != host::Format::csv)
      throw std::invalid_argument("a file of senders is CSV, so calibrate writes no JSON Lines");
    return CalibrateRun(*options).run();
  };
}

}  // namespace

Command calibrate_command() {
  return {.name = "calibrate",
          .summary = "What is wrong with each sender, with no ground truth",
          .examples = {"fusegrad calibrate sightings.csv --poses poses.csv --learn scale,bias,delay --gate "
                       "0.999 -o senders.csv"},
          .declare = declare_calibrate};
}

}  // namespace fusegrad::cli
