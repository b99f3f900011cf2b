#include "host/cli/batch_flags.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace fusegrad::cli {

host::Format OutputOptions::format() const {
  const bool named_json = path.ends_with(".jsonl") || path.ends_with(".ndjson");
  return chosen_format.value_or(named_json ? host::Format::jsonl : host::Format::csv);
}

std::vector<Flag> flags_of(host::Options& options, std::vector<Flag> flags) {
  for (const host::OptionInfo& option : host::options_for(options.use)) {
    flags.push_back({flag_of(option.name), option.field(options), std::string(option.help),
                     [&options, name = option.name] { options.given.emplace(name); }});
  }
  return flags;
}

std::vector<Flag> flags_of(OutputOptions& options, std::vector<Flag> flags) {
  const auto choose = [&options](std::size_t chosen) {
    options.chosen_format = static_cast<host::Format>(chosen);
  };
  flags.push_back({"-o,--output", &options.path, "Write the results here (default: standard output)"});
  flags.push_back({"--format", host::Choice{{"csv", "jsonl"}, host::Choice::kNone, choose},
                   "The results' format (default: csv, or jsonl for -o NAME.jsonl)"});
  return flags;
}

std::vector<Flag> flags_of(BatchOptions& options, std::vector<Flag> flags) {
  flags.push_back(
      {"FILE", &options.files, "Messages as CSV, JSON Lines or a ROS export; - is standard input"});
  flags = flags_of(static_cast<host::Options&>(options), std::move(flags));
  flags.push_back({"--rejects", &options.rejects, "List the rows that were set aside here, with reasons"});
  return options.use == host::kForShare ? flags : flags_of(options.output, std::move(flags));
}

std::string flag_of(std::string_view option) {
  std::string flag = fmt::format("--{}", option);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

std::string with_flags(std::string text) {
  for (std::size_t open = text.find('`'); open != std::string::npos; open = text.find('`', open + 1)) {
    const std::string name = text.substr(open + 1, text.find('`', open + 1) - open - 1);
    if (host::is_option(name)) text.replace(open, name.size() + 2, flag_of(name));
  }
  return text;
}

std::string costs_help() {
  std::string text = "Costs:\n";
  for (const CostInfo& cost : costs()) {
    text += fmt::format("  {:<19} {}", cost.name, cost.summary);
    if (!cost.parameter.empty()) text += fmt::format(" ({}={})", cost.parameter, cost.default_parameter);
    text += '\n';
  }
  return text + fmt::format("  {:<19} {}\n", host::kInnovation,
                            "how surprising a message is in its object's track; needs --process-noise");
}

std::string rules_help() {
  std::string text = "Rules:\n";
  for (const RuleInfo& rule : rules()) text += fmt::format("  {:<19} {}\n", rule.name, rule.summary);
  return text;
}

}  // namespace fusegrad::cli
