#include <algorithm>
#include <cmath>
#include <map>
#include <memory>

#include <fmt/ranges.h>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/degrees.hpp"
#include "host/association/identities.hpp"
#include "host/association/scores.hpp"
#include "host/cli/batch_job.hpp"
#include "host/cli/command.hpp"
#include "host/io/input_error.hpp"
#include "host/io/truth.hpp"
#include "host/pipeline/engine_inputs.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::cli {
namespace {

using host::Truth;

class ScoreRun {
 public:
  explicit ScoreRun(const BatchOptions& options) : options_(options) {}

  ExitCode run() {
    host::EngineInputs inputs;
    inputs.gather(preprocessor_, batch_, rows_, std::max(settings_.dim, 1), Precision::f64);
    host::CommonEstimates estimates(job_.runtime(), preprocessor_.operation({}), inputs.arrays, false);
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      estimates.sender[i] = senders_.number(batch_[rows_[i]].sender);
    }
    if (options_.has("axes")) estimates.other_units.clear();
    if (options_.steps.degrees)
      estimates.in_degrees = host::angular_axes(preprocessor_.space().common(), estimates.angles);
    const std::size_t dim = estimates.dim;
    const std::vector<std::string> names = preprocessor_.space().common();
    const Truth truth({options_.truth,
                       {.names = names,
                        .angles = estimates.angles,
                        .needs_ids = !options_.gospa,
                        .truth = true,
                        .scene = options_.scene,
                        .reading = &job_.reading()}},
                      names, rows_.empty() && names.empty() ? kMaxDim : dim, estimates.angles,
                      options_.max_gap);
    scenes_are_times_ = host::column_name(options_.scene) == "time" ||
                        (options_.gospa && options_.scene.empty() && truth.has_times() && follows_objects());
    for (std::size_t i = 0; i < rows_.size(); ++i)
      estimates.scene[i] = scene_number(host::scene_of(batch_, rows_[i]), batch_.time[rows_[i]]);
    const host::Scores scores =
        options_.gospa ? by_distance(std::move(estimates), truth, *options_.gospa) : by_id(estimates, truth);
    for (std::size_t i = 0; i < scores.status.size(); ++i) {
      if (scores.status[i] == Status::ok) continue;
      job_.set_aside(
          messages_, rows_[i], scores.status[i],
          scores.status[i] == Status::no_target
              ? fmt::format("the truth has nothing for this object{}",
                            truth.has_times() ? " at this time, or has a hole there; see --max-gap" : "")
              : "");
    }
    write(scores);
    const ExitCode code = job_.finish(messages_, "scored");
    const std::size_t valid = std::ranges::count(scores.status, Status::ok);
    if (!options_.gospa && valid > scores.of_all.count)
      fmt::print(stderr, "The count leaves out {} rows whose variance is inf on every axis of the truth.\n",
                 valid - scores.of_all.count);
    if (valid > 0) say_what_is_lacking(truth, names, dim);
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
    if (lacking_rows_ > 0)
      fmt::print(
          stderr,
          "At each time, about {:.2g}% of the live tracks have no row, and count as missed. Tracks that "
          "are made with --every lack none.\n",
          100 * lacking_rows_);
    if (scenes_.size() > 1 && !truth.has_times() && truth.file().rows.front().scene.empty())
      fmt::print(stderr, "The truth has no column {}, so its objects count in every scene.\n",
                 options_.scene);
  }

  /// Whether some sender gives an object at several times, as tracks do. Those cannot be one scene.
  [[nodiscard]] bool follows_objects() const {
    std::map<std::pair<Index, Index>, double> first_times;
    return messages_.has_every_object() && std::ranges::any_of(rows_, [&](Index row) {
             const double time = batch_.time[row];
             return std::abs(first_times.try_emplace({batch_.sender[row], batch_.object[row]}, time)
                                 .first->second -
                             time) > 0;
           });
  }

  /// A scene that is a time is the same however that is written. Scenes follow each other by their times, or
  /// else by their ids if those are numbers, or else as they first appear.
  Index scene_number(std::string_view scene, double time) {
    const Index number =
        scenes_are_times_ && !std::isnan(time) ? scenes_.number(fmt::to_string(time)) : scenes_.number(scene);
    if (std::cmp_equal(number, ids_.scene_times.size())) {
      const double place = std::isnan(time) ? wire::parse_number(scene).value_or(number) : time;
      ids_.scene_times.push_back(std::isnan(place) ? number : place);
    }
    return number;
  }

  double time_of(Index row) {
    if (std::isnan(batch_.time[row])) messages_.refuse(row, "there is no time, but the truth has times");
    return preprocessor_.time_of(batch_, row);
  }

  host::Scores by_id(const host::CommonEstimates& estimates, const Truth& truth) {
    truth.check_ids();
    std::vector<double> values;
    for (const Index row : rows_) {
      if (!truth.append(Id(batch_[row].object), truth.has_times() ? time_of(row) : 0, values))
        values.resize(values.size() + estimates.dim, NAN);
    }
    return host::score(job_.runtime(), estimates, values);
  }

  /// Appends the true objects at each scene's latest time, and returns their scenes.
  std::vector<Index> follow(const Truth& truth, const host::CommonEstimates& estimates,
                            std::vector<double>& values) {
    std::vector<Index> scenes;
    Numbering objects;
    truth.check_ids();
    std::vector<double> latest(scenes_.size(), NAN);
    for (std::size_t i = 0; i < rows_.size(); ++i)
      latest[estimates.scene[i]] = std::fmax(latest[estimates.scene[i]], time_of(rows_[i]));
    std::vector<Index> by_time = host::counting(latest.size());
    const auto time_of_scene = [&](Index scene) { return latest[scene]; };
    std::ranges::sort(by_time, {}, time_of_scene);
    for (const auto& [object, first, last] : truth.stretches()) {
      auto scene = std::ranges::lower_bound(by_time, first, {}, time_of_scene);
      for (; scene != by_time.end() && latest[*scene] <= last; ++scene) {
        if (!truth.append(*object, latest[*scene], values)) continue;
        scenes.push_back(*scene);
        ids_.of_truth.push_back(objects.number(*object));
      }
    }
    return scenes;
  }

  host::Scores by_distance(host::CommonEstimates estimates, const Truth& truth, double cutoff) {
    const std::vector<host::TargetRows::Row>& rows = truth.file().rows;
    std::vector<double> values;
    std::vector<Index> scenes;
    if (truth.has_times() && rows.front().scene.empty()) {
      if (rows.front().object.empty())
        throw host::InputError(
            options_.truth.name,
            "the truth has times, but neither objects to follow nor the column of --scene");
      scenes = follow(truth, estimates, values);
    } else {
      Numbering objects;
      for (const host::TargetRows::Row& row : rows) {
        truth.append(row, values);
        ids_.of_truth.push_back(objects.number(row.object));
        if (!row.scene.empty()) scenes.push_back(scene_number(row.scene, row.time));
      }
    }
    if (rows_.empty() && !rows.empty()) estimates.dim = std::max<std::size_t>(values.size() / rows.size(), 1);
    ids_.of_results = host::picked(batch_.object, 1, rows_);
    scores_ids_ = messages_.has_every_object() && !rows.empty() &&
                  std::ranges::none_of(rows, &Id::empty, &host::TargetRows::Row::object);
    const bool has_own_times = scenes_are_times_ && (options_.scene.empty() || has_a_row_for_each_message());
    if (has_own_times) check_lacking_rows(estimates);
    return host::score_sets(job_.runtime(), std::move(estimates), std::move(values), scenes, cutoff,
                            scores_ids_ ? std::optional(ids_) : std::nullopt,
                            has_own_times ? host::Turns::taken : host::Turns::unknown);
  }

  /// `track` writes such results without `--every`. A row's sender is then that of its message, and all the
  /// senders share the tracks.
  [[nodiscard]] bool has_a_row_for_each_message() const {
    return std::ranges::count(messages_.header(), "segment") > 0 &&
           std::ranges::count(messages_.header(), "counter") > 0;
  }

  /// A track that has no row at a time counts as missed there. Where that is common, the scores would tell of
  /// the rows' times, and not of the tracks.
  void check_lacking_rows(const host::CommonEstimates& estimates) {
    constexpr double kMostLacking = 1.0 / 3;
    lacking_rows_ = host::share_of_lacking_rows(estimates, ids_, has_a_row_for_each_message());
    if (lacking_rows_ <= kMostLacking) return;
    throw host::InputError(
        options_.files.front(),
        fmt::format("at each time, about {:.0f}% of the live tracks have no row, and would count as missed; "
                    "make the tracks with --every{}",
                    100 * lacking_rows_,
                    has_a_row_for_each_message() ? "" : ", or add --scene time if they were missed"));
  }

  void write(const host::Scores& scores) {
    using Number = host::EstimateWriter::Number;
    std::vector<std::string_view> labels{"sender", "count", "rmse", "nees", "nees_low", "nees_high"};
    if (options_.gospa) labels.insert(labels.end(), {"gospa", "missed", "false"});
    if (scores_ids_) labels.insert(labels.end(), {"switches", "mota", "idf1"});
    host::EstimateWriter table(job_.output().sink(), {.format = options_.output.format()}, labels, "score");
    table.write_header();
    const auto write_row = [&](std::string_view sender, const host::Score& own) {
      table.write({sender, own.count, Number{own.rmse}, Number{own.nees}, Number{own.nees_low},
                   Number{own.nees_high}, Number{own.gospa}, own.missed, own.spurious, own.switches,
                   Number{own.mota}, Number{own.idf1}});
    };
    if (!messages_.lacked_a_sender() || senders_.size() > 1) {
      for (Index sender = 0; sender < senders_.size(); ++sender)
        write_row(senders_[sender], scores.of_senders[sender]);
    }
    write_row("*", scores.of_all);
  }

  const BatchOptions& options_;
  BatchJob job_{options_};
  host::MessageTable messages_ = job_.read();
  const MessageBatch& batch_ = messages_.batch();
  host::Job settings_ = job_.job_for(messages_);
  host::Preprocessor preprocessor_{settings_};
  std::vector<Index> rows_ = job_.admit(messages_, preprocessor_);
  Numbering senders_;
  Numbering scenes_;
  bool scenes_are_times_ = false;
  bool scores_ids_ = false;
  double lacking_rows_ = 0;  ///< The share of the live tracks that have no row at a time
  host::Identities ids_;
};

}  // namespace

Command score_command() {
  const auto options = std::make_shared<BatchOptions>(host::kForScore);
  return {.name = "score",
          .summary = "How far results are from the truth, and whether their covariances are honest",
          .examples = {"fusegrad score map.csv --truth survey.csv"},
          .flags = flags_of(*options),
          .required = {"FILE", "--truth"},
          .run = [options] { return ScoreRun(*options).run(); }};
}

}  // namespace fusegrad::cli
