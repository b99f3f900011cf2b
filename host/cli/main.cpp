/// The flags of each command.
#include <cstdio>
#include <exception>
#include <new>
#include <span>
#include <stdexcept>
#include <string>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "host/cli/commands.hpp"

namespace fusegrad::cli {
namespace {

template <class Info>
std::string help_footer(std::string_view title, std::span<const Info> entries, std::string_view example) {
  std::string text = fmt::format("{}:\n", title);
  for (const Info& entry : entries) text += fmt::format("  {:<13} {}\n", entry.name, entry.summary);
  return text + fmt::format("\nExample:\n  {}", example);
}

/// A flag that takes one of two names. The first is the default.
template <class Enum>
void add_choice(CLI::App& command, const std::string& flag, Enum& value,
                const std::pair<std::string, Enum>& first, const std::pair<std::string, Enum>& second,
                const std::string& help) {
  const auto set = [&value, first, second](const std::string& name) {
    value = name == first.first ? first.second : second.second;
  };
  command.add_option_function<std::string>(flag, set, help)
      ->check(CLI::IsMember({first.first, second.first}))
      ->default_str(first.first);
}

void add_runtime_flags(CLI::App& command, RuntimeOptions& options) {
  command.add_option("--backend", options.backend, "Where to compute: auto, cpu, cuda or reference")
      ->capture_default_str();
  command.add_option("--threads", options.threads, "The most CPU threads to use (default: every core)");
}

void add_batch_flags(CLI::App& command, BatchOptions& options) {
  command.add_option("FILE", options.files, "CSV files of messages; - is standard input")->required();
  add_choice(command, "--keep", options.keep, {"newest", host::Keep::newest}, {"all", host::Keep::all},
             "The newest message of each (sender, object), or all");
  add_choice(command, "--precision", options.precision, {"f64", Precision::f64}, {"f32", Precision::f32},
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

  std::string cost;
  std::string target;
  CLI::App* gradients_command = app.add_subcommand("gradients", "A cost and its gradients for each message");
  gradients_command->add_option("--cost", cost, "One of the costs below")->required();
  gradients_command->add_option("--target", target, "CSV file of targets (default: mean 0, no covariance)");
  add_batch_flags(*gradients_command, options);
  gradients_command->footer(
      help_footer("Costs", costs(), "fusegrad gradients messages.csv --cost nll --target survey.csv"));

  std::string rule;
  GroupBy by = GroupBy::object;
  CLI::App* fuse_command = app.add_subcommand("fuse", "One estimate for each object or sender");
  fuse_command->add_option("--rule", rule, "One of the rules below")->required();
  add_choice(*fuse_command, "--by", by, {"object", GroupBy::object}, {"sender", GroupBy::sender},
             "What a group shares");
  fuse_command->add_option("--target", target, "Ignored, so that one set of flags can serve both commands");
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
  if (gradients_command->parsed()) return gradients(options, Cost(cost), target);
  if (fuse_command->parsed()) return fuse(options, rule_named(rule), by);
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
