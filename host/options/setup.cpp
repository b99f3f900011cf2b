#include "host/options/setup.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "fusegrad/plan.hpp"
#include "host/io/input_error.hpp"
#include "host/io/lone_object.hpp"
#include "host/io/truth.hpp"
#include "host/pipeline/job.hpp"
#include "host/tracker/live_tracks.hpp"

namespace fusegrad::host {
namespace {

constexpr double kFirstGuess = 1;  // For a parameter that is learnt, which is most often a factor

void refuse_any(const Options& options, std::initializer_list<const char*> names, std::string_view cause) {
  for (const char* name : names) {
    if (options.has(name)) throw OptionError(name, fmt::format("`{}` {}", name, cause));
  }
}

void refuse_track_options(const Options& options) {
  refuse_any(
      options,
      {"measure", "initial", "initial_variance", "restart_after", "outliers", "lag", "confirm", "max_tracks"},
      "is for `cost` innovation");
}

void check_dimension(const Job& job, int dim) {
  if (!job.sensors.fits(dim))
    throw std::invalid_argument(fmt::format("`axes` and `angles` must name axes from 0 to {}", dim - 1));
  dim = StateSpace(job.steps->names, job.sensors).common_dim(job.sensors.kept_dim(dim));
  if (const Cost* cost = job.built_in(); cost != nullptr && !cost->fits(dim)) {
    throw std::invalid_argument(fmt::format(
        "the expression does not fit d = {}: its indices count from 0, and expressions stop at d = 32", dim));
  }
  if (job.through && dim > job.through->max_dim()) {
    throw std::invalid_argument(
        fmt::format("optimal weights stop at d = {}; use `weights` equal", job.through->max_dim()));
  }
}

}  // namespace

Reading reading_of(const Options& options) {
  return Reading({.renames = options.renames,
                  .axes = options.axes,
                  .zero_is_unmeasured = options.zero_is_unmeasured,
                  .degrees = options.steps.degrees,
                  .radians = options.radians,
                  .ticks_in_a_second = options.has("time_unit") ? options.ticks_in_a_second() : 0,
                  .max_gap = options.max_gap,
                  .spreads = options.spreads,
                  .origin = options.origin});
}

Setup::Setup(Options options, Reading* reading)
    : options_(std::move(options)),
      own_reading_(reading != nullptr ? nullptr : std::make_shared<Reading>(reading_of(options_))),
      reading_(reading != nullptr ? reading : own_reading_.get()) {
  resolve(options_);
  ChannelSteps& steps = options_.steps;
  if (options_.cost == kInnovation) {
    options_.job.cost = Innovation();
    options_.job.task = Task::innovation;
    if (!options_.has("keep")) options_.job.keep = Keep::all;
  }
  // A motion that goes by a name needs no axes to be checked, so a wrong one shows before a long read.
  if (options_.has("motion") && names_in(steps.motion.model).empty())
    at_option("motion", [&] { Plan({.name = "track", .names = {"x"}, .motion = {steps.motion.model}}); });
  if (!options_.senders.empty()) {
    std::set<std::string> parameters = names_in(steps.motion);
    parameters.merge(names_in(steps.correct));
    senders_.emplace(options_.senders, parameters, *reading_);
  }
  share_out_parameters();
  check_together();
  if (!compares_poses()) reading_->frames().ignore();

  Numbering senders;
  for (const Id& sender : steps.pose_senders) senders.number(sender);
  if (!options_.poses.empty()) steps.poses = read_poses(options_.poses, senders, *reading_);
  for (Index row = 0; senders_ && row < senders_->senders().size(); ++row)
    senders.number(senders_->senders()[row]);
  steps.pose_senders.clear();
  for (Index number = 0; number < senders.size(); ++number) steps.pose_senders.emplace_back(senders[number]);
  if (has_transforms()) reading_->frames().expect_transforms();
  if (keeps_sightings() && options_.use == kForChannel && !steps.names.empty() &&
      StateSpace(steps.names, sensors_of(options_, steps.names)).has_sighting())
    options_.job.keep = Keep::all;
}

/// Under association a label stands for one message in its scene, so there the newest is kept as ever.
bool Setup::keeps_sightings() const {
  return options_.job.is_robust() && !options_.has("keep") && options_.job.associate == 0;
}

void Setup::share_out_parameters() {
  ChannelSteps& steps = options_.steps;
  const std::set<std::string> of_motion = names_in(steps.motion);
  std::set<std::string> of_corrections = names_in(steps.correct);
  if (senders_) of_corrections.merge(senders_->names_in_models());
  for (const auto& [sender, own] : steps.senders) of_corrections.merge(names_in(own.correct));
  const bool has_cost = options_.has("cost") || options_.has("expr") || options_.job.built_in() != nullptr;
  Parameters of_cost;
  for (const auto& [name, value] : options_.parameters) {
    const bool of_a_model = of_corrections.contains(name) || of_motion.contains(name);
    if (!of_a_model && (!has_cost || options_.job.task == Task::innovation))
      throw OptionError("set", fmt::format("`set` has {}, but no model has that parameter", name));
    if (of_a_model && !std::isfinite(value))
      throw OptionError("set", fmt::format("`set` must give {} a finite value", name));
    if (of_a_model) steps.parameters[name] = value;
    if (of_motion.contains(name)) steps.motion.parameters.push_back(name);
    // An expression may share a parameter with a model.
    if (!of_a_model || words_in(options_.expression).contains(name)) of_cost[name] = value;
  }
  for (const std::string& word : options_.learn) {
    const std::string name = word.substr(word.rfind('.') + 1);
    if (of_corrections.contains(name)) steps.parameters.try_emplace(name, kFirstGuess);
  }
  if (has_cost) make_cost(std::move(of_cost));
}

void Setup::make_cost(Parameters parameters) {
  Job& job = options_.job;
  if (options_.has("expr")) {
    if (options_.has("cost") || job.built_in() != nullptr)
      throw OptionError("expr", "`cost` excludes `expr`; give one of them");
    return at_option("expr", [&] { job.cost = compile(options_.expression, {std::move(parameters)}); });
  }
  if (job.task == Task::innovation) return;
  if (options_.has("cost")) at_option("cost", [&] { job.cost = Cost(options_.cost); });
  if (!parameters.empty()) at_option("set", [&] { job.cost = job.built_in()->with(parameters); });
}

void Setup::check_together() const {
  const Job& job = options_.job;
  if (job.at) refuse_any(options_, {"every"}, "excludes `at`");
  if (job.by == GroupBy::sender) {
    refuse_any(options_, {"associate"}, "finds objects, so it needs `by` object");
    refuse_any(options_, {"within"}, "pools each sender's messages about an object, so it needs `by` object");
  }
  const Cost* cost = job.built_in();
  if (cost != nullptr && cost->info().of_group && job.through && job.through->rule != Rule::information)
    throw OptionError("through", "this cost goes through information, and no other rule");
  if (job.tracks() && job.associate > 0) check_finding_tracks();
  if (options_.use == kForGradients || job.task == Task::innovation) check_gradients();
  if (options_.use == kForChannel && !job.tracks()) refuse_track_options(options_);
}

void Setup::check_finding_tracks() const {
  refuse_any(options_, {"scene", "restart_after"}, "does not go with tracks that `associate` finds");
  const Motion& motion = options_.steps.motion;
  at_option("associate", [&] {
    live_operation({.name = "track", .motion = motion}, options_.job.associate, options_.job.tracking);
  });
}

void Setup::check_gradients() const {
  const Job& job = options_.job;
  if (job.task == Task::innovation) {
    refuse_any(options_, {"target", "through", "within", "at", "every"},
               "does not go with the cost innovation, which compares each message with its object's track");
    if (job.keep != Keep::all) refuse_any(options_, {"keep"}, "must be all for the cost innovation");
    return;
  }
  if (job.built_in() == nullptr) throw OptionError("cost", "give one of `cost` and `expr`");
  refuse_track_options(options_);
  if (fusion_of(job)) return;
  refuse_any(options_, {"within"}, "needs `through`, the rule that fuses the senders");
  if (!job.at && !job.arrays.contains("at"))
    refuse_any(options_, {"motion"},
               "needs `through` or `cost` innovation, or else the time `at` to predict to");
  if (options_.target.empty())
    refuse_any(options_, {"associate"},
               "needs `through` to find groups, or a `target` to match the messages to");
}

ReadOptions Setup::read_options() const {
  const Job& job = options_.job;
  ReadOptions read{.keep = job.every ? Keep::all : job.keep,
                   .keeps_sightings = keeps_sightings(),
                   .drops_repeats = job.is_robust() || job.tracks() || options_.use == kForCalibrate,
                   .names = options_.steps.names,
                   .scene = options_.scene,
                   .needs_ids = job.associate == 0 && !options_.gospa,
                   .reading = reading_};
  if (uses_time()) read.time_needed_by = options_.steps.motion.model.empty() ? "`poses`" : "`motion`";
  const bool has_own_senders = senders_ || !options_.steps.senders.empty();
  if (has_own_senders && options_.use != kForChannel) {
    read.senders_file = senders_ ? options_.senders.name : "`senders`";
    for (Index row = 0; senders_ && row < senders_->senders().size(); ++row)
      read.listed_senders.emplace_back(senders_->senders()[row]);
    for (const auto& [sender, own] : options_.steps.senders) read.listed_senders.push_back(sender);
  }
  if (job.at) {
    read.is_too_late = [this, at = *job.at](std::string_view sender, double time) {
      if (senders_) return time - senders_->delay_of(sender) > at;
      const auto own = options_.steps.senders.find(Id(sender));
      return time - (own != options_.steps.senders.end() ? own->second.delay : 0) > at;
    };
  }
  return read;
}

/// `dim` is that of the messages before their axes are picked, or 0 if it is unknown.
Job Setup::job_with(const std::vector<std::string>& names, int dim) const {
  Job job = options_.job;
  ChannelSteps steps = options_.steps;
  steps.names = names;
  job.sensors = sensors_of(options_, names);
  job.dim = job.sensors.kept_dim(dim);
  if (senders_ && job.dim > 0) senders_->apply_to(steps, job.sensors, job.dim);
  for (auto& [sender, own] : steps.senders) {
    if (own.scale.size() == 1 && job.dim > 1) own.scale.resize(job.dim, own.scale.front());
  }
  // The values in the table of senders come first.
  for (const std::string& word : options_.learn) {
    const std::string name = word.substr(word.rfind('.') + 1);
    if (!names_in(steps.motion).contains(name) || std::ranges::count(steps.motion.parameters, name) > 0)
      continue;
    steps.motion.parameters.push_back(name);
    steps.parameters[name] = kFirstGuess;
  }
  job.steps = std::make_shared<const ChannelSteps>(std::move(steps));
  return job;
}

Job Setup::job_for(const MessageTable& messages, int unread_dim) const {
  Job job = job_with(messages.names(), messages.first_dim());
  // A ROS export goes by position beside a file that numbers its axes, but its angles still wrap.
  for (int axis = 0; messages.lost_ros_names() && options_.angles.empty() && axis < job.dim; ++axis) {
    const int given = job.sensors.axes.empty() ? axis : job.sensors.axes[axis];
    if (given >= 3 && given < 6) job.sensors.angles.push_back(axis);
  }
  if (keeps_sightings() && StateSpace(messages.names(), job.sensors).has_sighting()) job.keep = Keep::all;
  if (const int dim = std::max(messages.largest_dim(), unread_dim); dim > 0) check_dimension(job, dim);
  const bool softens = job.sensors.gate == 0 && job.steps->motion.outliers == Outliers::soften;
  if ((job.tracks() || options_.use == kForCalibrate) && job.associate == 0 && softens) {
    if (const auto row = row_of_a_second_object(messages, job.sensors))
      messages.refuse(*row, kSeveralObjects);
  }
  job.has_quaternions = messages.has_quaternions();
  if (!options_.target.empty()) read_targets_of(job, messages);
  return job;
}

Job Setup::live_job(int dim) const {
  const std::vector<std::string>& names = options_.steps.names;
  if (!names.empty()) dim = static_cast<int>(names.size());
  if (dim == 0 && senders_) dim = senders_->stated_dim();
  Job job = job_with(names, dim);
  if (senders_ && job.dim == 0)
    throw InputError(options_.senders.name,
                     "this does not show how many axes there are; give the channel names");
  job.is_live = true;
  ChannelSteps steps = *job.steps;
  steps.ticks_in_a_second = options_.ticks_in_a_second();
  const bool is_idle =
      names.empty() && steps.senders.empty() && steps.correct.empty() && !uses_time() && !steps.degrees;
  job.steps = is_idle ? nullptr : std::make_shared<const ChannelSteps>(std::move(steps));
  return job;
}

bool Setup::compares_poses() const {
  return options_.use != kForGradients || options_.job.tracks() || fusion_of(options_.job) ||
         !options_.target.empty();
}

Content Setup::target_content(const ChannelCost& channel) const {
  const StateSpace space(channel.steps ? channel.steps->names : std::vector<std::string>(), channel.sensors);
  return {.names = space.common(), .angles = space.angles(), .reading = reading_};
}

std::shared_ptr<const TargetTable> Setup::live_targets(const ChannelCost& channel) const {
  if (options_.target.empty()) return nullptr;
  const Content content = target_content(channel);
  const auto check = [&](const Estimate& target) {
    const std::size_t dim = content.names.empty() ? channel.sensors.axes.size() : content.names.size();
    if (dim > 0 && target.mean.size() != dim)
      throw MalformedRow(
          fmt::format("this target has {} axes, but the channel has {}", target.mean.size(), dim));
    if (const Status fault = fault_of_target(target, std::get_if<Cost>(&channel.cost)); fault != Status::ok)
      throw MalformedRow(fmt::format("this target is {}", to_string(fault)));
  };
  return std::make_shared<const TargetTable>(read_targets(options_.target, content, check));
}

void Setup::read_targets_of(Job& job, const MessageTable& messages) const {
  Content content = target_content(job);
  if (job.associate == 0) {
    TargetRows moving;
    job.targets = std::make_shared<const TargetTable>(
        read_targets(options_.target, content, {}, options_.use == kForCalibrate ? &moving : nullptr));
    if (moving.rows.empty()) return;
    const StateSpace space(content.names, {.angles = content.angles});
    job.truth =
        Truth(std::move(moving), content.names, space.common_dim(job.dim), content.angles, options_.max_gap)
            .table(space, messages.batch().objects);
    job.targets = nullptr;
    return;
  }
  content.needs_ids = false;
  content.scene = options_.scene;
  const TargetRows file(options_.target, content);
  const auto for_all = std::ranges::find(file.rows, TargetTable::kAnyObject, &TargetRows::Row::object);
  if (for_all != file.rows.end()) {
    TargetTable table;
    table.set(for_all->object, for_all->estimate);
    job.targets = std::make_shared<const TargetTable>(std::move(table));
    return;
  }
  UnlabelledTargets targets;
  const int dim = content.names.empty() ? job.dim : static_cast<int>(content.names.size());
  for (const TargetRows::Row& row : file.rows) {
    if (dim > 0 && std::cmp_not_equal(row.estimate.mean.size(), dim)) {
      throw InputError(
          file.path, row.line,
          fmt::format("this target has {} axes, but the messages have {}", row.estimate.mean.size(), dim));
    }
    targets.estimates.push_back(row.estimate);
    if (!row.scene.empty()) targets.scenes.push_back(row.scene);
  }
  job.unlabelled = std::make_shared<const UnlabelledTargets>(std::move(targets));
}

}  // namespace fusegrad::host
