#include "host/cli/command.hpp"

#include <algorithm>
#include <cstdio>
#include <type_traits>

#include <CLI/CLI.hpp>

namespace fusegrad::cli {
namespace {

std::string footer(const std::string& reference, const std::vector<std::string>& examples) {
  std::string text = reference.empty() ? "" : reference + '\n';
  text += examples.size() == 1 ? "Example:" : "Examples:";
  for (const std::string& example : examples) text += "\n  " + example;
  return text;
}

}  // namespace

Flag& Flag::required() {
  option_->required();
  return *this;
}

Flag& Flag::excludes(const Flag& other) {
  option_->excludes(other.option_);
  return *this;
}

Flag& Flag::when_given(const std::function<void()>& act) {
  option_->each([act](const std::string& /*value*/) { act(); });
  return *this;
}

Flag& Flag::split_at_commas() {
  option_->delimiter(',');
  return *this;
}

Flag& Flag::show_default() {
  option_->capture_default_str();
  return *this;
}

bool Flag::given() const { return option_->count() > 0; }

Flag Flags::add(const std::string& names, Variable variable, const std::string& help) {
  const auto add_typed = [&]<class Value>(Value* value) {
    if constexpr (std::is_same_v<Value, bool>) {
      return command_.add_flag(names, *value, help);
    } else {
      CLI::Option* option = command_.add_option(names, *value, help);
      if (names.starts_with('-'))
        option->allow_extra_args(false);  // Or a list would take the files after it.
      return option;
    }
  };
  return Flag(*std::visit(add_typed, variable));
}

Flag Flags::named(const std::string& name) const { return Flag(*command_.get_option(name)); }

Flag Flags::add_one_of(const std::string& names, const std::vector<std::string>& words,
                       const std::string& present, const std::function<void(std::size_t)>& choose,
                       const std::string& help) {
  const auto take = [=](const std::string& word) { choose(std::ranges::find(words, word) - words.begin()); };
  return Flag(*command_.add_option_function<std::string>(names, take, help)
                   ->check(CLI::IsMember(words))
                   ->default_str(present));
}

Flag Flags::add_repeated(const std::string& names, const std::function<void(const std::string&)>& take,
                         const std::string& help) {
  const auto take_all = [take](const std::vector<std::string>& values) {
    std::ranges::for_each(values, take);
  };
  return Flag(*command_.add_option_function<std::vector<std::string>>(names, take_all, help)
                   ->allow_extra_args(false));
}

ExitCode dispatch(std::span<const Command> commands, const std::string& reference, int argc, char** argv) {
  CLI::App app("Fuses Gaussian estimates, and computes the gradients that tell their senders how to improve.",
               "fusegrad");
  app.set_version_flag("--version", FUSEGRAD_VERSION);
  app.require_subcommand(0, 1);

  std::vector<std::pair<const CLI::App*, Command::Run>> runs;
  std::vector<std::string> examples;
  for (const Command& command : commands) {
    CLI::App* parser = app.add_subcommand(command.name, command.summary);
    parser->footer(footer(command.reference, command.examples));
    Flags flags(*parser);
    runs.emplace_back(parser, command.declare(flags));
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
  for (const auto& [parser, run] : runs) {
    if (parser->parsed()) return run();
  }
  std::fputs(app.help().c_str(), stderr);
  return kWrongUsage;
}

}  // namespace fusegrad::cli
