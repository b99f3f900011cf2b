#include <algorithm>
#include <memory>
#include <optional>
#include <stdexcept>

#include "host/cli/commands.hpp"
#include "host/cli/gradients_run.hpp"
#include "host/cli/track.hpp"
#include "host/io/target_file.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::cli {
namespace {

constexpr std::string_view kInnovation = "innovation";

struct GradientsOptions : MathsOptions {
  std::string cost;
  std::string expression;
  std::string config;
  std::vector<std::string> parameters;
  std::string target;
  std::string through;
};

Parameters parse_parameters(const std::vector<std::string>& assignments) {
  Parameters parameters;
  for (const std::string& assignment : assignments) {
    const std::size_t equals = assignment.find('=');
    const auto value =
        equals == std::string::npos ? std::nullopt : wire::parse_number(assignment.substr(equals + 1));
    if (!value) throw std::invalid_argument("--set takes NAME=NUMBER, not '" + assignment + "'");
    parameters[assignment.substr(0, equals)] = *value;
  }
  return parameters;
}

ExitCode by_flags(const GradientsOptions& options, const Cost& cost) {
  Fusion fusion = options.fusion;
  if (!options.through.empty()) fusion.rule = rule_named(options.through);
  fusion.check();
  const bool grouped = !options.through.empty() || cost.info().of_group;
  if (options.within && !grouped)
    throw std::invalid_argument("--within needs --through, the rule that fuses the senders");

  if (!options.steps.motion.model.empty() && !grouped && options.steps.at.empty())
    throw std::invalid_argument(
        "--motion needs --through or --cost innovation, or else the time --at to predict to");

  BatchJob job(options, {options.output.path}, {options.target});
  const Question question{.channel = Channel{std::string(cost.info().name)},
                          .cost = cost,
                          .targets = nullptr,
                          .through = grouped ? std::optional(fusion) : std::nullopt,
                          .sensors = {}};
  const auto complete = [&](Question& own) {
    own.sensors = job.terms().sensors();
    if (options.target.empty()) return;
    own.targets = std::make_shared<const TargetTable>(
        host::read_targets(options.target, job.terms().common_names(own.sensors)));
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
  refuse_given(flags, {"--target", "--set", "--through", "--within", "--at", "--every"},
               "does not go with the cost innovation, which compares each message with its object's track");
  if (options.keep != host::Keep::all) refuse_given(flags, {"--keep"}, "must be all for the cost innovation");
  return write_innovations(options);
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
  BatchJob job(options, {options.output.path}, inputs);
  return GradientsRun(job, options, questions_in(config)).run();
}

Command::Run declare_gradients(Flags& flags) {
  const auto options = std::make_shared<GradientsOptions>();
  const Flag cost = flags.add("--cost", &options->cost, "One of the costs below");
  const Flag expression =
      flags.add("--expr", &options->expression, "Or a cost of your own, in m, S, t, T and e").excludes(cost);
  Flag config = flags.add("--config", &options->config, "Or the channels in a node's TOML file");
  flags.add("--target", &options->target, "Targets as CSV or JSON Lines (default: mean 0, no covariance)");
  flags.add("--set", &options->parameters, "A cost's parameter, as in nu=3");
  flags.add("--through", &options->through, "Take the cost of each object's estimate, fused by a rule below");
  add_fusion_flags(flags, *options);
  add_motion_flags(flags, *options);
  add_time_flag(flags, options->steps);
  add_track_flags(flags, options->steps.motion);
  add_flags(flags, *options);
  for (const char* name :
       {"--cost", "--expr", "--target", "--set", "--through", "--weights", "--smoothing", "--within",
        "--axes", "--angles", "--gate", "--min-variance", "--senders", "--poses", "--motion"}) {
    config.excludes(flags.named(name));
  }

  return [=] {
    if (options->cost == kInnovation) return by_track(*options, flags);
    refuse_given(flags, {"--initial-variance", "--restart-after"}, "is for --cost innovation");
    if (config.given()) return by_config(*options, flags);
    const Parameters parameters = parse_parameters(options->parameters);
    if (expression.given()) return by_flags(*options, compile(options->expression, {parameters}));
    if (cost.given()) return by_flags(*options, Cost(options->cost, parameters));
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
