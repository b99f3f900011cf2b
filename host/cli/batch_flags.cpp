#include "host/cli/batch_flags.hpp"

#include <stdexcept>

#include <fmt/format.h>

#include "host/wire/digits.hpp"

namespace fusegrad::cli {
namespace {

std::vector<std::pair<std::string, std::optional<Rule>>> rules_by_name() {
  std::vector<std::pair<std::string, std::optional<Rule>>> by_name;
  for (const RuleInfo& rule : rules()) by_name.emplace_back(rule.name, rule.rule);
  return by_name;
}

}  // namespace

host::Format OutputOptions::format() const {
  const bool named_json = path.ends_with(".jsonl") || path.ends_with(".ndjson");
  return chosen_format.value_or(named_json ? host::Format::jsonl : host::Format::csv);
}

void add_flags(Flags& flags, RuntimeOptions& options) {
  flags.add("--backend", &options.backend, "Where to compute: auto, cpu, cuda or reference").show_default();
  flags.add("--device", &options.device, "Which GPU to use, from 0");
  flags.add("--threads", &options.threads, "The most CPU threads to use (default: every core)");
}

void add_flags(Flags& flags, OutputOptions& options) {
  flags.add("-o,--output", &options.path, "Write the results here (default: standard output)");
  flags.add_choice("--format", &options.chosen_format,
                   {{"csv", host::Format::csv}, {"jsonl", host::Format::jsonl}},
                   "Of the results (default: csv, or jsonl for -o NAME.jsonl)");
}

void add_flags(Flags& flags, BatchOptions& options) {
  flags.add("FILE", &options.files, "Messages as CSV, JSON Lines or a ROS export; - is standard input")
      .required();
  flags.add_choice("--keep", &options.keep, {{"newest", host::Keep::newest}, {"all", host::Keep::all}},
                   "The newest message of each (sender, object), or all");
  flags.add("--rename", &options.renames, "Read the column OLD as NEW, as in id=object,east=x")
      .split_at_commas();
  flags.add("--names", &options.names, "Name a file's numbered axes, as in x,y,vx,vy").split_at_commas();
  flags.add("--axes", &options.axes, "Keep these axes, as in 0,1,5 or x,y,yaw, and number them from 0")
      .split_at_commas();
  flags.add("--zero-is-unmeasured", &options.zero_is_unmeasured,
            "Take a variance of 0 to mean \"not measured\"");
  flags.add("--min-variance", &options.sensors.min_variance, "Raise smaller variances to this");
  add_flags(flags, options.runtime);
  flags.add("--rejects", &options.rejects, "List the rows that were set aside here, with reasons");
}

void add_flags(Flags& flags, MathsOptions& options) {
  flags.add("--senders", &options.steps.senders,
            "A table of each sender's bias, scale, delay, mount and model");
  flags.add("--poses", &options.steps.poses, "A table of where each sender was, and when");
  flags.add("--correct", &options.steps.correct,
            "A model that corrects each message, as in 'range = range / s'");
  flags.add("--set", &options.steps.parameters, "A parameter of a cost or a model, as in s=1.02");
  flags.add("--angles", &options.angles, "These axes are in radians, and wrap").split_at_commas();
  flags.add_choice("--precision", &options.precision, {{"f64", Precision::f64}, {"f32", Precision::f32}},
                   "Of the arithmetic; means are always float64");
  add_flags(flags, static_cast<BatchOptions&>(options));
  add_flags(flags, options.output);
}

void add_fusion_flags(Flags& flags, MathsOptions& options) {
  flags.add_choice("--weights", &options.fusion.weights,
                   {{"det", Weights::det}, {"trace", Weights::trace}, {"equal", Weights::equal}},
                   "What intersection's weights minimise");
  flags.add("--smoothing", &options.fusion.smoothing,
            "Keep intersection's weights positive and smooth, as in 0.01");
  flags.add_choice("--within", &options.within, rules_by_name(),
                   "First fuse each sender's messages by this rule; for use with --keep all");
}

Flag add_scene_flag(Flags& flags, BatchOptions& options) {
  return flags.add("--scene", &options.scene, "The column that says which messages are about one moment");
}

void add_association_flags(Flags& flags, BatchOptions& options) {
  const Flag associate = flags.add("--associate", &options.associate,
                                   "Find the objects by association, with this gate, as in 0.999");
  add_scene_flag(flags, options).needs(associate);
}

void add_gate_flag(Flags& flags, Sensors& sensors) {
  flags.add("--gate", &sensors.gate, "Set aside outliers beyond this probability, as in 0.99");
}

void add_motion_flags(Flags& flags, StepOptions& steps) {
  const Flag motion = flags.add(
      "--motion", &steps.motion.model,
      "How objects move: random-walk, constant-velocity, constant-acceleration, constant-turn, or a model");
  flags.add("--state", &steps.motion.state, "Name the axes of the motion's state")
      .split_at_commas()
      .needs(motion);
  flags
      .add("--process-noise", &steps.process_noise,
           "The density of the motion's noise: one, or one for each base axis")
      .split_at_commas()
      .needs(motion);
  flags
      .add("--max-age", &steps.motion.max_age,
           "Seconds after which a message expires, or a track starts again")
      .needs(motion);
}

void add_replay_flag(Flags& flags, StepOptions& steps) {
  flags.add("--every", &steps.every, "Give results at each multiple of so many seconds")
      .needs(flags.named("--motion"));
}

void add_time_flag(Flags& flags, StepOptions& steps, bool needs_motion) {
  Flag at = flags.add("--at", &steps.at, "Predict to this time (default: each group's latest)");
  if (needs_motion) at.needs(flags.named("--motion"));
}

void add_track_flags(Flags& flags, StepOptions& steps) {
  Motion& motion = steps.motion;
  flags.add("--measure", &motion.measure, "A model that gives the messages' axes from the state")
      .needs(flags.named("--motion"));
  flags
      .add("--initial", &steps.initial,
           "Where an axis starts that a track's first message lacks, as in speed=1")
      .split_at_commas()
      .needs(flags.named("--motion"));
  flags.add("--initial-variance", &motion.initial_variance, "Of each axis that a track's first message lacks")
      .show_default();
  flags
      .add("--restart-after", &motion.restart_after,
           "Start a track again after so many gated messages in a row")
      .show_default();
}

Parameters parse_assignments(std::string_view flag, const std::vector<std::string>& assignments) {
  Parameters values;
  for (const std::string& assignment : assignments) {
    const std::size_t equals = assignment.find('=');
    const auto value =
        equals == std::string::npos ? std::nullopt : wire::parse_number(assignment.substr(equals + 1));
    if (!value) throw std::invalid_argument(fmt::format("{} takes NAME=NUMBER, not '{}'", flag, assignment));
    values[assignment.substr(0, equals)] = *value;
  }
  return values;
}

std::string costs_help() {
  std::string text = "Costs:\n";
  for (const CostInfo& cost : costs()) {
    text += fmt::format("  {:<19} {}", cost.name, cost.summary);
    if (!cost.parameter.empty()) text += fmt::format(" ({}={})", cost.parameter, cost.default_parameter);
    text += '\n';
  }
  return text + fmt::format("  {:<19} {}\n", "innovation",
                            "How surprising a message is in its object's track; needs --motion");
}

std::string rules_help() {
  std::string text = "Rules:\n";
  for (const RuleInfo& rule : rules()) text += fmt::format("  {:<19} {}\n", rule.name, rule.summary);
  return text;
}

}  // namespace fusegrad::cli
