#include "fusegrad/calibrate.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <optional>
#include <set>

#include <fmt/ranges.h>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/degrees.hpp"
#include "host/cli/batch_job.hpp"
#include "host/cli/calibration_table.hpp"
#include "host/cli/command.hpp"
#include "host/cli/fit_table.hpp"
#include "host/pipeline/engine_inputs.hpp"

namespace fusegrad::cli {
namespace {

/// Whether the data leave open some value of the kinds that an anchor holds.
bool could_shift(const Calibration& found) {
  const auto is_open = [](const CalibratedInput& table) {
    return std::ranges::count(table.errors, INFINITY) > 0;
  };
  return std::ranges::any_of(
      std::array{found.bias(), found.delay(), found.mount(), found.lever(), found.correct_params()}, is_open);
}

class CalibrateRun {
 public:
  explicit CalibrateRun(const BatchOptions& options) : options_(options) {}

  ExitCode run() {
    const MessageBatch& batch = messages_.batch();
    const int dim = preprocessor_.space().common_dim(settings_.dim);
    const auto target_of = [&](Index row) {
      return host::target_in(settings_.targets.get(), batch[row].sender, batch[row].object);
    };
    const std::vector<Index> rows =
        job_.admit(messages_, preprocessor_, [&](Index row) { return target_of(row).fit(dim); });
    if (rows.empty()) return refuse_to_fit();
    host::EngineInputs inputs;
    inputs.gather(preprocessor_, batch, rows, settings_.dim, Precision::f64);
    const std::vector<Index> objects = host::picked(batch.object, 1, rows);
    inputs.arrays["group"] = objects;
    host::TargetColumns targets;
    if (settings_.targets) {
      targets.assign(rows, target_of, 0, dim);
      inputs.arrays["group"] = targets.index;
      inputs.arrays.insert({{"target_mean", targets.rows.mean}, {"target_cov", targets.rows.cov}});
    }
    const std::vector<double> times = host::picked(batch.time, 1, rows);
    if (settings_.truth) require_times(rows, times);
    inputs.arrays["time"] = {times, {times.size()}};
    const std::span<const Index> sender = host::values_of<Index>(inputs.arrays, "sender");
    const Operation operation = preprocessor_.operation({});
    Calibration found = calibrate(job_.runtime(), operation, inputs.arrays,
                                  {.learn = with_numbers(sender),
                                   .anchor = anchor_among(sender),
                                   .progress = [&](const CalibrationProgress& now) { show(now); },
                                   .truth = settings_.truth});
    report_round();
    for (std::size_t i = 0; i < found.status.size(); ++i) {
      if (found.status[i] != Status::ok) job_.set_aside(messages_, rows[i], found.status[i]);
    }
    if (std::ranges::count(found.status, Status::ok) == 0) return refuse_to_fit();
    if (!found.converged)
      throw std::runtime_error(
          "the fit did not converge; give better starting values, learn less, or add --gate 0.999");
    if (options_.steps.degrees) give_degrees(found);
    return write(found, operation, {sender.begin(), sender.end()});
  }

 private:
  void require_times(std::span<const Index> rows, const std::vector<double>& times) const {
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (std::isnan(times[i])) messages_.refuse(rows[i], "there is no time, but the targets have times");
    }
  }

  [[nodiscard]] Index number_among(std::span<const Index> senders, std::string_view id,
                                   std::string_view what) const {
    const auto number = ids_.find(id);
    if (number && std::ranges::count(senders, *number) > 0) return *number;
    throw std::invalid_argument(
        fmt::format("{} '{}', but no message is from that sender; one that is there is '{}'", what, id,
                    ids_[senders.front()]));
  }

  [[nodiscard]] std::optional<Index> anchor_among(std::span<const Index> senders) const {
    return options_.anchor.empty() ? std::nullopt
                                   : std::optional(number_among(senders, options_.anchor, "--anchor is"));
  }

  /// The words of --learn, with each SENDER.NAME by the sender's number.
  [[nodiscard]] std::vector<std::string> with_numbers(std::span<const Index> senders) const {
    std::vector<std::string> words = options_.learn;
    for (std::string& word : words) {
      if (const std::size_t dot = word.rfind('.'); dot != std::string::npos)
        word = std::to_string(number_among(senders, word.substr(0, dot), "--learn names")) + word.substr(dot);
    }
    return words;
  }

  void give_degrees(Calibration& found) const {
    for (auto& [name, table] : found.inputs) {
      if (name != "bias" && name != "mount" && name != "lever") continue;
      const std::size_t width = table.shape.back();
      const std::vector<int> angles =
          name == "bias" ? preprocessor_.axes_in_degrees() : host::pose_angles(width);
      for (auto* numbers : {&table.values, &table.errors})
        host::scale_axes(*numbers, {}, width, angles, 1 / host::kDegree);
    }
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
    const host::SenderFile* file = job_.setup().senders();
    std::vector<Index> senders;
    for (Index number = 0; number < ids_.size(); ++number) {
      if (heard.contains(number) || (file != nullptr && file->has(ids_[number]))) senders.push_back(number);
    }
    const std::vector<std::string> axes = job_.style(messages_, settings_.dim, settings.names).names;
    const CalibrationTable table(found, settings, found.learnt, axes);
    table.write(job_.output().sink(), ids_, senders);
    const ExitCode code = job_.finish(messages_, "used");

    fmt::print(stderr, "The cost of those went from {:.9g} to {:.9g}.\n", found.cost_before, found.cost);
    if (options_.learn.empty())
      fmt::print(stderr, "It has chosen --learn {}\n", fmt::join(found.learnt, ","));
    print_fits(found.fits, ids_, false);
    if (const std::string lacking = table.undetermined(ids_, senders); !lacking.empty()) {
      const bool lacks_reference = options_.anchor.empty() && options_.target.empty() && could_shift(found);
      fmt::print(stderr,
                 "The data cannot determine these, so they stay as near their start as a best fit can: {}. "
                 "Learn less, or add {}.\n",
                 lacking, lacks_reference ? "--anchor SENDER or --target FILE" : "more varied data");
    }
    if (!found.has_exact_errors)
      fmt::print(stderr, "With so many unknowns, the standard errors are approximate.\n");
    return code;
  }

  const BatchOptions& options_;
  BatchJob job_{options_};
  host::MessageTable messages_ = job_.read();
  host::Job settings_ = job_.job_for(messages_);
  host::Preprocessor preprocessor_{settings_, true};
  const Numbering& ids_ = preprocessor_.senders();
  CalibrationProgress latest_;
};

}  // namespace

Command calibrate_command() {
  const auto options = std::make_shared<BatchOptions>(host::kForCalibrate);
  const auto run = [options] {
    if (options->output.format() != host::Format::csv)
      throw std::invalid_argument("a file of senders is CSV, so calibrate writes no JSON Lines");
    return CalibrateRun(*options).run();
  };
  return {.name = "calibrate",
          .summary = "What is wrong with each sender, with no ground truth",
          .examples = {"fusegrad calibrate sightings.csv --poses poses.csv -o senders.csv"},
          .flags = flags_of(*options),
          .required = {"FILE"},
          .run = run};
}

}  // namespace fusegrad::cli
