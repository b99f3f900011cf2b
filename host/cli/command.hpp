/// How a command declares its flags. Only command.cpp includes CLI11, which is slow to compile.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace fusegrad::cli {

enum ExitCode : std::uint8_t { kDone = 0, kFailed = 1, kWrongUsage = 2, kRowsSetAside = 3 };

class Flag {
 public:
  explicit Flag(CLI::Option& option) : option_(&option) {}

  Flag& required();
  Flag& excludes(const Flag& other);

  /// Calls `act` if the flag is given.
  Flag& when_given(const std::function<void()>& act);

  /// Lets a list take several values at once, as in `0,1,5`.
  Flag& split_at_commas();

  /// Puts its present value in the help.
  Flag& show_default();

  /// After parsing.
  [[nodiscard]] bool given() const;

 private:
  CLI::Option* option_;
};

/// The flags of one command. Each writes to a variable that must outlive the command's run.
class Flags {
 public:
  /// A `bool` takes no value, and a list takes one each time.
  using Variable = std::variant<bool*, int*, double*, std::optional<double>*, std::string*,
                                std::vector<double>*, std::vector<std::string>*>;

  explicit Flags(CLI::App& command) : command_(command) {}

  /// `names` is like "-o,--output". A name without dashes takes the arguments that are not flags.
  Flag add(const std::string& names, Variable variable, const std::string& help);

  /// Returns a flag that has been added.
  [[nodiscard]] Flag named(const std::string& name) const;

  /// Takes one of some words, and gives `choose` its position. The help shows `present` as the default.
  Flag add_one_of(const std::string& names, const std::vector<std::string>& words, const std::string& present,
                  const std::function<void(std::size_t)>& choose, const std::string& help);

  /// Gives `take` each value, however often the flag comes.
  Flag add_repeated(const std::string& names, const std::function<void(const std::string&)>& take,
                    const std::string& help);

 private:
  CLI::App& command_;
};

struct Command {
  /// Wrong usage throws `std::invalid_argument`, and any other failure another exception.
  using Run = std::function<ExitCode()>;

  std::string name;
  std::string summary;
  std::vector<std::string> examples;
  std::string reference{};  ///< What its help shows between the flags and the examples
  /// Adds the flags, and returns what runs once they are parsed.
  std::function<Run(Flags&)> declare;
};

/// Runs the command that the arguments name. `reference` ends the program's own help.
ExitCode dispatch(std::span<const Command> commands, const std::string& reference, int argc, char** argv);

}  // namespace fusegrad::cli
