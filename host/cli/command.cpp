#include "host/cli/command.hpp"

#include <cmath>
#include <cstdio>
#include <type_traits>

#include <CLI/CLI.hpp>

#include "host/wire/digits.hpp"

namespace fusegrad::cli {
namespace {

std::string footer(const std::string& reference, const std::vector<std::string>& examples) {
  std::string text = reference.empty() ? "" : reference + '\n';
  text += examples.size() == 1 ? "Example:" : "Examples:";
  for (const std::string& example : examples) text += "\n  " + example;
  return text;
}

void assign(Parameters& values, const std::string& flag, const std::string& assignment) {
  const std::size_t equals = assignment.find('=');
  const auto value =
      equals == std::string::npos ? std::nullopt : wire::parse_number(assignment.substr(equals + 1));
  if (!value) throw std::invalid_argument(flag + " takes NAME=NUMBER, not '" + assignment + "'");
  values[assignment.substr(0, equals)] = *value;
}

template <class T>
bool shows_default(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) return value > 0 && value < INFINITY;
  return std::is_same_v<T, std::string>;
}

void add_flag(CLI::App& parser, const Flag& flag) {
  const bool has_dashes = flag.names.starts_with('-');
  const auto add = [&]<class Place>(const Place& place) -> CLI::Option* {
    if constexpr (std::is_same_v<Place, bool*>) {
      return parser.add_flag(flag.names, *place);
    } else if constexpr (std::is_same_v<Place, host::Choice>) {
      return parser
          .add_option_function<std::string>(flag.names,
                                            [&place](const std::string& word) { place.set(word); })
          ->check(CLI::IsMember(place.words))
          ->default_str(place.present < place.words.size() ? place.words[place.present] : "");
    } else if constexpr (std::is_same_v<Place, Parameters*>) {
      const auto assign_all = [place, &flag](const std::vector<std::string>& assignments) {
        for (const std::string& assignment : assignments) assign(*place, flag.names, assignment);
      };
      return parser.add_option_function<std::vector<std::string>>(flag.names, assign_all)->delimiter(',');
    } else if constexpr (std::is_same_v<Place, host::Source*>) {
      return parser.add_option(flag.names, place->name);
    } else {
      CLI::Option* option = parser.add_option(flag.names, *place);
      if constexpr (requires { place->emplace_back(); }) return has_dashes ? option->delimiter(',') : option;
      return shows_default(*place) ? option->capture_default_str() : option;
    }
  };
  CLI::Option* option = std::visit(add, flag.field)->description(flag.help);
  option->each([&flag](const std::string& /*value*/) { flag.when_given(); });
  if (has_dashes) option->allow_extra_args(false);  // Or a list would take the files after it.
}

}  // namespace

ExitCode dispatch(std::span<const Command> commands, const std::string& reference, int argc, char** argv) {
  CLI::App app("Fuses Gaussian estimates, and computes the gradients that tell their senders how to improve.",
               "fusegrad");
  app.set_version_flag("--version", FUSEGRAD_VERSION);
  app.require_subcommand(0, 1);

  std::vector<std::string> examples;
  for (const Command& command : commands) {
    CLI::App* parser = app.add_subcommand(command.name, command.summary);
    parser->footer(footer(command.reference, command.examples));
    for (const Flag& flag : command.flags) add_flag(*parser, flag);
    for (const std::string& name : command.required) parser->get_option(name)->required();
    examples.push_back(command.examples.front());
  }
  app.footer(
      footer(reference, examples) +
      "\n\nExit codes: 0 done; 1 failed; 2 wrong usage; 3 done, but rows were set aside without --rejects.");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kDone : kWrongUsage;
  }
  for (const Command& command : commands) {
    if (app.got_subcommand(command.name)) return command.run();
  }
  std::fputs(app.help().c_str(), stderr);
  return kWrongUsage;
}

}  // namespace fusegrad::cli
