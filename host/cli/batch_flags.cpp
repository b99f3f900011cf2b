#include "host/cli/batch_flags.hpp"

#include <fmt/format.h>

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
                   "Of the results; jsonl is the default for -o NAME.jsonl");
}

void add_flags(Flags& flags, BatchOptions& options) {
  flags.add("FILE", &options.files, "Messages as CSV, JSON Lines or a ROS export; - is standard input")
      .required();
  flags.add_choice("--keep", &options.keep, {{"newest", host::Keep::newest}, {"all", host::Keep::all}},
                   "The newest message of each (sender, object), or all");
  flags.add("--axes", &options.sensors.axes, "Keep these axes, as in 0,1,5, and number them from 0");
  flags.add("--min-variance", &options.sensors.min_variance, "Raise smaller variances to this");
  add_flags(flags, options.runtime);
  flags.add("--rejects", &options.rejects, "List the rows that were set aside here, with reasons");
}

void add_flags(Flags& flags, MathsOptions& options) {
  flags.add_choice("--weights", &options.fusion.weights,
                   {{"det", Weights::det}, {"trace", Weights::trace}, {"equal", Weights::equal}},
                   "What intersection's weights minimise");
  flags.add("--smoothing", &options.fusion.smoothing,
            "Keep intersection's weights positive and smooth, as in 0.01");
  flags.add_choice("--within", &options.within, rules_by_name(),
                   "First fuse each sender's messages by this rule; for use with --keep all");
  flags.add("--angles", &options.sensors.angles, "These axes are in radians, and wrap");
  flags.add("--gate", &options.sensors.gate, "Set aside outliers beyond this probability, as in 0.99");
  flags.add_choice("--precision", &options.precision, {{"f64", Precision::f64}, {"f32", Precision::f32}},
                   "Of the arithmetic; means are always float64");
  add_flags(flags, static_cast<BatchOptions&>(options));
  add_flags(flags, options.output);
}

std::string costs_help() {
  std::string text = "Costs:\n";
  for (const CostInfo& cost : costs()) {
    text += fmt::format("  {:<19} {}", cost.name, cost.summary);
    if (!cost.parameter.empty()) text += fmt::format(" ({}={})", cost.parameter, cost.default_parameter);
    text += '\n';
  }
  return text;
}

std::string rules_help() {
  std::string text = "Rules:\n";
  for (const RuleInfo& rule : rules()) text += fmt::format("  {:<19} {}\n", rule.name, rule.summary);
  return text;
}

}  // namespace fusegrad::cli
