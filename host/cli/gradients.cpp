#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>

#include "host/cli/commands.hpp"
#include "host/cli/gradients_run.hpp"
#include "host/io/target_file.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::cli {
namespace {

struct GradientsOptions : MathsOptions {
  std::string cost;
  std::vector<std::string> parameters;
  std::string target;
  std::string through;
};

std::map<std::string, double> parse_parameters(const std::vector<std::string>& assignments) {
  std::map<std::string, double> parameters;
  for (const std::string& assignment : assignments) {
    const std::size_t equals = assignment.find('=');
    const auto value =
        equals == std::string::npos ? std::nullopt : wire::parse_number(assignment.substr(equals + 1));
    if (!value) throw std::invalid_argument("--set takes NAME=NUMBER, not '" + assignment + "'");
    parameters[assignment.substr(0, equals)] = *value;
  }
  return parameters;
}

ExitCode gradients(const GradientsOptions& options) {
  const Cost cost(options.cost, parse_parameters(options.parameters));
  Fusion fusion = options.fusion;
  if (!options.through.empty()) fusion.rule = rule_named(options.through);
  fusion.check();
  const bool grouped = !options.through.empty() || cost.info().of_group;

  BatchJob job(options, {options.output.path}, options.target);
  const auto targets =
      options.target.empty() ? std::nullopt : std::optional(host::read_targets(options.target));
  return GradientsRun(job, options,
                      {.channel = {std::string(cost.info().name)},
                       .cost = cost,
                       .targets = targets ? &*targets : nullptr,
                       .through = grouped ? std::optional(fusion) : std::nullopt})
      .run();
}

Command::Run declare(Flags& flags) {
  const auto options = std::make_shared<GradientsOptions>();
  flags.add("--cost", &options->cost, "One of the costs below").required();
  flags.add("--target", &options->target, "Targets as CSV or JSON Lines (default: mean 0, no covariance)");
  flags.add("--set", &options->parameters, "A cost's parameter, as in nu=3");
  flags.add("--through", &options->through, "Take the cost of each object's estimate, fused by a rule below");
  add_flags(flags, *options);
  return [options] { return gradients(*options); };
}

}  // namespace

Command gradients_command() {
  return {.name = "gradients",
          .summary = "A cost and its gradients for each message",
          .examples = {"fusegrad gradients messages.csv --cost nll --target survey.csv"},
          .reference = costs_help() + '\n' + rules_help(),
          .declare = declare};
}

}  // namespace fusegrad::cli
