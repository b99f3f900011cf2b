/// The flags of each command.
#include <algorithm>
#include <charconv>
#include <cstdio>
#include <exception>
#include <map>
#include <new>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "host/cli/commands.hpp"

namespace fusegrad::cli {
namespace {

template <class Info>
std::string help_footer(std::string_view title, std::span<const Info> entries, std::string_view example) {
  std::string text = fmt::format("{}:\n", title);
  for (const Info& entry : entries) {
    text += fmt::format("  {:<19} {}", entry.name, entry.summary);
    if constexpr (requires { entry.parameter; }) {
      if (!entry.parameter.empty()) text += fmt::format(" ({}={})", entry.parameter, entry.default_parameter);
    }
    text += '\n';
  }
  return text + fmt::format("\nExample:\n  {}", example);
}

/// A flag that takes one of some names. The first is the default.
template <class Enum>
void add_choice(CLI::App& command, const std::string& flag, Enum& value,
                const std::vector<std::pair<std::string, Enum>>& choices, const std::string& help) {
  const std::map<std::string, Enum> by_name(choices.begin(), choices.end());
  command
      .add_option_function<std::string>(
          flag, [&value, by_name](const std::string& name) { value = by_name.at(name); }, help)
      ->check(CLI::IsMember(by_name))
      ->default_str(choices.front().first);
}

std::map<std::string, double> parse_parameters(const std::vector<std::string>& assignments) {
  std::map<std::string, double> parameters;
  for (const std::string& assignment : assignments) {
    const std::size_t equals = std::min(assignment.find('='), assignment.size());
    const char* end = assignment.data() + assignment.size();
    const auto read = std::from_chars(std::min(assignment.data() + equals + 1, end), end,
                                      parameters[assignment.substr(0, equals)]);
    if (read.ec != std::errc{} || read.ptr != end)
      throw std::invalid_argument("--set takes NAME=NUMBER, not '" + assignment + "'");
  }
  return parameters;
}

void add_maths_flags(CLI::App& command, Fusion& fusion, Sensors& sensors) {
  add_choice(command, "--weights", fusion.weights,
             {{"det", Weights::det}, {"trace", Weights::trace}, {"equal", Weights::equal}},
             "What intersection's weights minimise");
  command.add_option("--smoothing", fusion.smoothing,
                     "Keep intersection's weights positive and smooth, as in 0.01");
  command.add_option("--axes", sensors.axes, "Keep these axes, as in 0,1,5, and number them from 0")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--angles", sensors.angles, "These axes are in radians, and wrap")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--gate", sensors.gate, "Set aside outliers beyond this probability, as in 0.99");
  command.add_option("--min-variance", sensors.min_variance, "Raise smaller variances to this");
}

void add_runtime_flags(CLI::App& command, RuntimeOptions& options) {
  command.add_option("--backend", options.backend, "Where to compute: auto, cpu, cuda or reference")
      ->capture_default_str();
  command.add_option("--threads", options.threads, "The most CPU threads to use (default: every core)");
}

void add_batch_flags(CLI::App& command, BatchOptions& options) {
  command.add_option("FILE", options.files, "CSV files of messages; - is standard input")->required();
  add_choice(command, "--keep", options.keep, {{"newest", host::Keep::newest}, {"all", host::Keep::all}},
             "The newest message of each (sender, object), or all");
  add_choice(command, "--precision", options.precision, {{"f64", Precision::f64}, {"f32", Precision::f32}},
             "Of the arithmetic; means are always float64");
  add_runtime_flags(command, options.runtime);
  command.add_option("-o,--output", options.output, "Write the results here (default: standard output)");
  command.add_option("--format", "Of the results")->check(CLI::IsMember({"csv"}))->default_str("csv");
  command.add_option("--rejects", options.rejects, "List the rows that were set aside here, with reasons");
}

ExitCode run(int argc, char** argv) {
  CLI::App app("Fuses Gaussian estimates, and computes the gradients that tell their senders how to improve.",
               "fusegrad");
  app.set_version_flag("--version", FUSEGRAD_VERSION);
  app.require_subcommand(0, 1);
  app.footer(
      "Exit codes: 0 done; 1 failed; 2 wrong usage; 3 done, but rows were set aside without --rejects.");
  BatchOptions options;

  Fusion fusion(Rule::information);
  std::string rule;

  std::string cost;
  std::vector<std::string> parameters;
  std::string target;
  CLI::App* gradients_command = app.add_subcommand("gradients", "A cost and its gradients for each message");
  gradients_command->add_option("--cost", cost, "One of the costs below")->required();
  gradients_command->add_option("--target", target, "CSV file of targets (default: mean 0, no covariance)");
  gradients_command->add_option("--set", parameters, "A cost's parameter, as in nu=3")
      ->allow_extra_args(false);
  gradients_command->add_option("--through", rule,
                                "Take the cost of each object's estimate, fused by this rule");
  add_maths_flags(*gradients_command, fusion, options.sensors);
  add_batch_flags(*gradients_command, options);
  gradients_command->footer(
      help_footer("Costs", costs(), "fusegrad gradients messages.csv --cost nll --target survey.csv"));

  GroupBy by = GroupBy::object;
  CLI::App* fuse_command = app.add_subcommand("fuse", "One estimate for each object or sender");
  fuse_command->add_option("--rule", rule, "One of the rules below")->required();
  add_choice(*fuse_command, "--by", by, {{"object", GroupBy::object}, {"sender", GroupBy::sender}},
             "What a group shares");
  fuse_command->add_option("--target", target, "Ignored, so that one set of flags can serve both commands");
  add_maths_flags(*fuse_command, fusion, options.sensors);
  add_batch_flags(*fuse_command, options);
  fuse_command->footer(
      help_footer("Rules", rules(), "fusegrad fuse messages.csv --rule information -o map.csv"));

  const CLI::App* info_command = app.add_subcommand("info", "The back ends, instruction sets and GPUs here");
  CLI::App* demo_command = app.add_subcommand("demo", "A simulated fleet learns its biases from a loss node");
  add_runtime_flags(*demo_command, options.runtime);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kDone : kWrongUsage;
  }
  if (!rule.empty() || fuse_command->parsed()) fusion.rule = rule_named(rule);
  fusion.check();
  options.sensors.check();
  if (gradients_command->parsed()) {
    return gradients(options, Cost(cost, parse_parameters(parameters)), target,
                     rule.empty() ? std::nullopt : std::optional(fusion));
  }
  if (fuse_command->parsed()) return fuse(options, fusion, by);
  if (info_command->parsed()) return info();
  if (demo_command->parsed()) return demo(options.runtime);
  std::fputs(app.help().c_str(), stderr);
  return kWrongUsage;
}

ExitCode report(const char* cause, ExitCode code) {
  std::fprintf(stderr, "fusegrad: %s\n", cause);
  return code;
}

}  // namespace
}  // namespace fusegrad::cli

int main(int argc, char** argv) {
  namespace cli = fusegrad::cli;
  try {
    return cli::run(argc, argv);
  } catch (const std::invalid_argument& error) {
    return cli::report(error.what(), cli::kWrongUsage);
  } catch (const std::bad_alloc&) {
    return cli::report("out of memory", cli::kFailed);
  } catch (const std::exception& error) {
    return cli::report(error.what(), cli::kFailed);
  }
}
