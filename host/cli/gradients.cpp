#include <algorithm>
#include <memory>
#include <optional>
#include <stdexcept>

#include <fmt/format.h>

#include "host/batch/model_names.hpp"
#include "host/cli/commands.hpp"
#include "host/cli/gradients_run.hpp"
#include "host/cli/track.hpp"
#include "host/io/target_file.hpp"

namespace fusegrad::cli {
namespace {

constexpr std::string_view kInnovation = "innovation";

struct GradientsOptions : MathsOptions {
  std::string cost;
  std::string expression;
  std::string config;
  std::string target;
  std::string through;
};

/// An expression may share a parameter with a model.
Cost cost_of(const GradientsOptions& options, Parameters parameters, bool is_expression) {
  if (!is_expression) return Cost(options.cost, parameters);
  for (const auto& [name, value] : parse_assignments("--set", options.steps.parameters)) {
    if (host::words_in(options.expression).contains(name)) parameters[name] = value;
  }
  return compile(options.expression, {parameters});
}

ExitCode by_flags(GradientsOptions options, bool is_expression) {
  options.steps.has_a_cost = true;
  options.needs_ids = !options.associate;
  BatchJob job(options, {options.output.path}, {options.target});
  const Cost cost = cost_of(options, job.terms().other_parameters(), is_expression);
  Fusion fusion = options.fusion;
  if (!options.through.empty()) fusion.rule = rule_named(options.through);
  fusion.check();
  const bool grouped = !options.through.empty() || cost.info().of_group;
  if (options.within && !grouped)
    throw std::invalid_argument("--within needs --through, the rule that fuses the senders");

  if (!options.steps.motion.model.empty() && !grouped && options.steps.at.empty())
    throw std::invalid_argument(
        "--motion needs --through or --cost innovation, or else the time --at to predict to");

  if (options.associate && !grouped && options.target.empty())
    throw std::invalid_argument(
        "--associate needs --through to find groups, or a --target to match the messages to");

  const Question question{.channel = Channel{std::string(cost.info().name)},
                          .cost = cost,
                          .targets = nullptr,
                          .through = grouped ? std::optional(fusion) : std::nullopt,
                          .sensors = {}};
  const auto complete = [&](Question& own) {
    own.sensors = job.terms().sensors();
    if (options.target.empty()) return;
    if (options.associate) {
      own.unlabelled = std::make_shared<const UnlabelledTargets>(job, options.target);
    } else {
      own.targets = std::make_shared<const TargetTable>(
          host::read_targets(options.target, job.terms().common_names(own.sensors), &job.terms().reading()));
    }
  };
  return GradientsRun(job, options, {question}, complete).run();
}

void refuse_given(const Flags& flags, std::initializer_list<const char*> names, std::string_view cause) {
  for (const char* name : names) {
    if (flags.named(name).given()) throw std::invalid_argument(fmt::format("{} {}", name, cause));
  }
}

ExitCode by_track(const GradientsOptions& options, const Flags& flags) {
  if (options.steps.motion.model.empty()) throw std::invalid_argument("the cost innovation needs --motion");
  refuse_given(flags, {"--target", "--associate", "--through", "--within", "--at", "--every"},
               "does not go with the cost innovation, which compares each message with its object's track");
  if (options.keep != host::Keep::all) refuse_given(flags, {"--keep"}, "must be all for the cost innovation");
  return write_innovations(options);
}

/// A run has one set of steps, which all the channels that have a cost must then share.
void take_steps(const service::Config& config, GradientsOptions& options) {
  std::vector<const service::ChannelConfig*> channels;
  for (const service::ChannelConfig& channel : config.channels) {
    if (std::holds_alternative<Cost>(channel.cost.cost)) channels.push_back(&channel);
  }
  const auto has_steps = [](const auto* channel) {
    return channel->cost.steps || channel->cost.associate > 0;
  };
  if (std::ranges::none_of(channels, has_steps)) return;
  const auto settings_of = [](const service::ChannelConfig* channel) {
    const ChannelSteps steps = channel->cost.steps ? *channel->cost.steps : ChannelSteps();
    return std::tuple(steps.names, steps.correct, steps.parameters, steps.motion.model, steps.motion.state,
                      steps.motion.max_age, steps.process_noise, channel->senders_file, channel->poses_file,
                      channel->cost.sensors.axes);
  };
  const auto differs = [&](const auto* channel) { return settings_of(channel) != settings_of(channels[0]); };
  if (std::ranges::any_of(channels, differs) ||
      (channels.size() > 1 &&
       std::ranges::any_of(channels, [](const auto* channel) { return channel->cost.associate > 0; }))) {
    throw std::invalid_argument(
        "--config needs channels that agree in names, axes, senders, poses, models and motion, or one alone "
        "that associates; give each its own file");
  }
  Parameters parameters;
  StepOptions& steps = options.steps;
  std::tie(options.names, steps.correct, parameters, steps.motion.model, steps.motion.state,
           steps.motion.max_age, steps.process_noise, steps.senders, steps.poses, std::ignore) =
      settings_of(channels[0]);
  for (const int axis : channels[0]->cost.sensors.axes) options.axes.push_back(std::to_string(axis));
  for (const auto& [name, value] : parameters) steps.parameters.push_back(fmt::format("{}={}", name, value));
  if (channels[0]->cost.associate == 0) return;
  options.associate = channels[0]->cost.associate;
  options.sensors = host::without_axes(channels[0]->cost.sensors);
  options.target = channels[0]->target_file;
}

/// Flags that were given outrank the file's `[node]`.
ExitCode by_config(GradientsOptions options, const Flags& flags) {
  const service::Config config = service::read_config(options.config);
  if (!flags.named("--backend").given()) options.runtime.backend = config.runtime.backend;
  if (!flags.named("--threads").given()) options.runtime.threads = config.runtime.threads;
  if (!flags.named("--device").given()) options.runtime.device = config.runtime.device;
  if (!flags.named("--precision").given()) options.precision = config.node.precision;

  std::vector inputs{options.config};
  for (const service::ChannelConfig& channel : config.channels) inputs.push_back(channel.target_file);
  take_steps(config, options);
  if (!options.steps.at.empty() && options.steps.motion.model.empty())
    throw std::invalid_argument("--at needs channels that have a motion");
  BatchJob job(options, {options.output.path}, inputs);
  const auto complete = [&](Question& own) {
    if (options.associate && own.targets)
      own.unlabelled = std::make_shared<const UnlabelledTargets>(job, options.target);
  };
  return GradientsRun(job, options, questions_in(config), complete).run();
}

Command::Run declare_gradients(Flags& flags) {
  const auto options = std::make_shared<GradientsOptions>();
  const Flag cost = flags.add("--cost", &options->cost, "One of the costs below");
  const Flag expression =
      flags.add("--expr", &options->expression, "Or a cost of your own, in m, S, t, T and e").excludes(cost);
  Flag config = flags.add("--config", &options->config, "Or the channels in a node's TOML file");
  flags.add("--target", &options->target, "Targets as CSV or JSON Lines (default: mean 0, no covariance)");
  flags.add("--through", &options->through, "Take the cost of each object's estimate, fused by a rule below");
  add_fusion_flags(flags, *options);
  add_association_flags(flags, *options);
  add_gate_flag(flags, options->sensors);
  add_motion_flags(flags, options->steps);
  add_replay_flag(flags, options->steps);
  add_time_flag(flags, options->steps, false);
  add_track_flags(flags, options->steps);
  add_flags(flags, *options);
  for (const char* name : {"--cost", "--expr", "--target", "--set", "--through", "--weights", "--smoothing",
                           "--within", "--axes", "--angles", "--gate", "--min-variance", "--senders",
                           "--poses", "--motion", "--correct", "--associate"}) {
    config.excludes(flags.named(name));
  }

  return [=] {
    if (!config.given() && !flags.named("--motion").given())
      refuse_given(flags, {"--at"}, "requires --motion");
    if (options->cost == kInnovation) return by_track(*options, flags);
    refuse_given(flags, {"--measure", "--initial", "--initial-variance", "--restart-after"},
                 "is for --cost innovation");
    if (config.given()) return by_config(*options, flags);
    if (expression.given() || cost.given()) return by_flags(*options, expression.given());
    throw std::invalid_argument("one of --cost, --expr and --config is required");
  };
}

}  // namespace

Command gradients_command() {
  return {.name = "gradients",
          .summary = "A cost and its gradients for each message",
          .examples =
              {"fusegrad gradients messages.csv --cost nll --target survey.csv",
               "fusegrad gradients messages.csv --expr 'softplus(m[0] - ceiling) + 0.1*kl' --set ceiling=2"},
          .reference = costs_help() + '\n' + rules_help(),
          .declare = declare_gradients};
}

}  // namespace fusegrad::cli
