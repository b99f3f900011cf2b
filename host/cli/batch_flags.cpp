#include "host/cli/batch_flags.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <type_traits>

#include <fmt/format.h>

#include "host/wire/digits.hpp"

namespace fusegrad::cli {
namespace {

void assign(Parameters& values, const std::string& flag, const std::string& assignment) {
  const std::size_t equals = assignment.find('=');
  const auto value =
      equals == std::string::npos ? std::nullopt : wire::parse_number(assignment.substr(equals + 1));
  if (!value) throw std::invalid_argument(fmt::format("{} takes NAME=NUMBER, not '{}'", flag, assignment));
  values[assignment.substr(0, equals)] = *value;
}

Flag add_flag(Flags& flags, const std::string& flag, const host::Field& field, const std::string& help) {
  const auto add = [&]<class Place>(const Place& place) -> Flag {
    if constexpr (std::is_same_v<Place, host::Choice>) {
      return flags.add_one_of(flag, place.words, place.words[place.present], place.choose, help);
    } else if constexpr (std::is_same_v<Place, Parameters*>) {
      return flags.add_repeated(
                      flag, [=](const std::string& text) { assign(*place, flag, text); }, help)
          .split_at_commas();
    } else if constexpr (std::is_same_v<Place, host::Source*>) {
      return flags.add(flag, &place->name, help);
    } else {
      Flag added = flags.add(flag, place, help);
      if constexpr (requires { place->emplace_back(); }) {
        added.split_at_commas();
      } else if constexpr (std::is_same_v<Place, double*> || std::is_same_v<Place, int*>) {
        if (*place > 0 && *place < INFINITY) added.show_default();
      } else if constexpr (std::is_same_v<Place, std::string*>) {
        added.show_default();
      }
      return added;
    }
  };
  return std::visit(add, field);
}

}  // namespace

host::Format OutputOptions::format() const {
  const bool named_json = path.ends_with(".jsonl") || path.ends_with(".ndjson");
  return chosen_format.value_or(named_json ? host::Format::jsonl : host::Format::csv);
}

void add_flags(Flags& flags, host::Options& options) {
  for (const host::OptionInfo& option : host::options_for(options.use)) {
    add_flag(flags, flag_of(option.name), option.field(options), std::string(option.help))
        .when_given([&options, name = option.name] { options.given.emplace(name); });
  }
}

void add_flags(Flags& flags, OutputOptions& options) {
  flags.add("-o,--output", &options.path, "Write the results here (default: standard output)");
  flags.add_one_of(
      "--format", {"csv", "jsonl"}, "",
      [&options](std::size_t chosen) { options.chosen_format = static_cast<host::Format>(chosen); },
      "Of the results (default: csv, or jsonl for -o NAME.jsonl)");
}

void add_flags(Flags& flags, BatchOptions& options) {
  flags.add("FILE", &options.files, "Messages as CSV, JSON Lines or a ROS export; - is standard input")
      .required();
  add_flags(flags, static_cast<host::Options&>(options));
  flags.add("--rejects", &options.rejects, "List the rows that were set aside here, with reasons");
  if (options.use != host::kForShare) add_flags(flags, options.output);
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
                            "How surprising a message is in its object's track; needs --motion");
}

std::string rules_help() {
  std::string text = "Rules:\n";
  for (const RuleInfo& rule : rules()) text += fmt::format("  {:<19} {}\n", rule.name, rule.summary);
  return text;
}

}  // namespace fusegrad::cli
