#include <cmath>
#include <memory>
#include <optional>

#include <fmt/ranges.h>

#include "host/association/scores.hpp"
#include "host/cli/batch_job.hpp"
#include "host/cli/commands.hpp"
#include "host/cli/truth.hpp"
#include "host/io/input_error.hpp"

namespace fusegrad::cli {
namespace {

struct ScoreOptions : MathsOptions {
  std::string truth;
  std::optional<double> cutoff;
};

class ScoreRun {
 public:
  explicit ScoreRun(const ScoreOptions& options) : options_(options) {
    job_.check_dimension(messages_, terms_.sensors(), std::nullopt);
    admitted_ = job_.admit(messages_, messages_.rows());
  }

  ExitCode run() {
    const auto call = admitted_.columns.call({.name = {}, .sensors = terms_.sensors()}, &terms_.all_steps(),
                                             Precision::f64);
    host::CommonEstimates estimates(job_.runtime(), call.operation, call.arrays, false);
    for (std::size_t i = 0; i < admitted_.rows.size(); ++i) {
      estimates.sender[i] = senders_.number(messages_.sender(*admitted_.rows[i]));
      estimates.scene[i] = scenes_.number(messages_.scene(*admitted_.rows[i]));
    }
    const std::size_t dim = estimates.dim;
    const std::vector<std::string> names = terms_.common_names(terms_.sensors());
    const Truth truth({options_.truth,
                       {.names = names,
                        .needs_ids = !options_.cutoff,
                        .truth = true,
                        .scene = options_.scene,
                        .reading = &terms_.reading()}},
                      names, admitted_.rows.empty() && names.empty() ? kMaxDim : dim, estimates.angles);
    const host::Scores scores = options_.cutoff ? by_distance(std::move(estimates), truth, *options_.cutoff)
                                                : by_id(estimates, truth);
    for (std::size_t i = 0; i < scores.status.size(); ++i) {
      if (scores.status[i] == Status::ok) continue;
      job_.set_aside(messages_, *admitted_.rows[i], scores.status[i],
                     scores.status[i] == Status::no_target
                         ? fmt::format("the truth has nothing for this object{}",
                                       truth.has_times() ? " at this time" : "")
                         : "");
    }
    write(scores);
    const ExitCode code = job_.finish(messages_, "scored");
    if (scores.of_all.count > 0) say_what_is_lacking(truth, names, dim);
    return code;
  }

 private:
  void say_what_is_lacking(const Truth& truth, const std::vector<std::string>& names, std::size_t dim) const {
    std::vector<std::string> lacking;
    for (std::size_t axis = 0; axis < dim; ++axis) {
      if (!truth.has_axis(axis)) lacking.push_back(names.empty() ? std::to_string(axis) : names[axis]);
    }
    if (!lacking.empty())
      fmt::print(stderr, "These axes are not scored, since the truth lacks them: {}.\n",
                 fmt::join(lacking, ","));
    if (scenes_.size() > 1 && !truth.has_times() && truth.file().rows.front().scene.empty())
      fmt::print(stderr, "The truth has no column {}, so its objects count in every scene.\n",
                 options_.scene);
  }

  double time_of(const BatchJob::Row& row) {
    if (std::isnan(row.time))
      throw host::InputError(messages_.paths()[row.file], row.line,
                             "there is no time, but the truth has times");
    return terms_.all_steps().corrected_time(terms_.circumstances(messages_, row));
  }

  host::Scores by_id(const host::CommonEstimates& estimates, const Truth& truth) {
    truth.check_ids();
    std::vector<double> values;
    for (const BatchJob::Row* row : admitted_.rows) {
      if (!truth.append(messages_.object(*row), truth.has_times() ? time_of(*row) : 0, values))
        values.resize(values.size() + estimates.dim, NAN);
    }
    return host::score(job_.runtime(), estimates, values);
  }

  /// True objects that move, and have no scenes of their own, are taken at each scene's latest time.
  host::Scores by_distance(host::CommonEstimates estimates, const Truth& truth, double cutoff) {
    const std::vector<host::TargetRows::Row>& rows = truth.file().rows;
    std::vector<double> values;
    std::vector<Index> scenes;
    if (truth.has_times() && rows.front().scene.empty()) {
      if (rows.front().object.empty())
        throw host::InputError(
            options_.truth, "the truth has times, but neither objects to follow nor the column of --scene");
      truth.check_ids();
      std::vector<double> latest(scenes_.size(), NAN);
      for (std::size_t i = 0; i < admitted_.rows.size(); ++i)
        latest[estimates.scene[i]] = std::fmax(latest[estimates.scene[i]], time_of(*admitted_.rows[i]));
      for (const Id& object : truth.objects()) {
        for (Index scene = 0; scene < scenes_.size(); ++scene) {
          if (truth.append(object, latest[scene], values)) scenes.push_back(scene);
        }
      }
    } else {
      for (const host::TargetRows::Row& row : rows) {
        truth.append(row, values);
        if (!row.scene.empty()) scenes.push_back(scenes_.number(row.scene));
      }
    }
    if (admitted_.rows.empty() && !rows.empty())
      estimates.dim = std::max<std::size_t>(values.size() / rows.size(), 1);
    return host::score_sets(job_.runtime(), std::move(estimates), std::move(values), scenes, cutoff);
  }

  void write(const host::Scores& scores) {
    using Number = host::EstimateWriter::Number;
    std::vector<std::string_view> labels{"sender", "count", "rmse", "nees", "nees_low", "nees_high"};
    if (options_.cutoff) labels.insert(labels.end(), {"gospa", "missed", "false"});
    host::EstimateWriter table(job_.output().sink(), {.format = options_.output.format()}, labels, "score");
    table.write_header();
    const auto write_row = [&](std::string_view sender, const host::Score& own) {
      table.write({sender, own.count, Number{own.rmse}, Number{own.nees}, Number{own.nees_low},
                   Number{own.nees_high}, Number{own.gospa}, own.missed, own.spurious});
    };
    if (!messages_.lacked_a_sender() || senders_.size() > 1) {
      for (Index sender = 0; sender < senders_.size(); ++sender)
        write_row(senders_[sender], scores.of_senders[sender]);
    }
    write_row("*", scores.of_all);
  }

  const ScoreOptions& options_;
  BatchJob job_{options_, {options_.output.path}, {options_.truth}};
  Terms& terms_ = job_.terms();
  host::MessageTable messages_ = job_.read();
  BatchJob::Admitted admitted_;
  host::Numbering senders_;
  host::Numbering scenes_;
};

Command::Run declare_score(Flags& flags) {
  const auto options = std::make_shared<ScoreOptions>();
  options->keep = host::Keep::all;
  options->steps.writes_times = true;
  flags.add("--truth", &options->truth, "A file of targets, or of the objects' poses").required();
  const Flag gospa = flags.add("--gospa", &options->cutoff,
                               "Match by distance and not by id, up to this cutoff, and give GOSPA too");
  add_scene_flag(flags, *options).needs(gospa);
  add_flags(flags, *options);
  return [options] {
    options->needs_ids = !options->cutoff;
    return ScoreRun(*options).run();
  };
}

}  // namespace

Command score_command() {
  return {.name = "score",
          .summary = "How far results are from the truth, and whether their covariances are honest",
          .examples = {"fusegrad score map.csv --truth survey.csv"},
          .declare = declare_score};
}

}  // namespace fusegrad::cli
