/// A command and its flags, as data. Only command.cpp includes CLI11, which is slow to compile.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "host/options/options.hpp"

namespace fusegrad::cli {

enum ExitCode : std::uint8_t { kDone = 0, kFailed = 1, kWrongUsage = 2, kRowsSetAside = 3 };

struct Flag {
  std::string names;  ///< As in "-o,--output". A name without dashes takes the arguments that are not flags.
  host::Field field;  ///< Where the value goes. It must outlive the command's run.
  std::string help;
  std::function<void()> when_given = [] {};
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<std::string> examples;
  std::string reference{};  ///< What its help shows between the flags and the examples
  std::vector<Flag> flags{};
  std::vector<std::string> required{};  ///< The flags that must be given
  /// Wrong usage throws `std::invalid_argument`, and any other failure another exception.
  std::function<ExitCode()> run{};
};

/// Runs the command that the arguments name. `reference` ends the program's own help.
ExitCode dispatch(std::span<const Command> commands, const std::string& reference, int argc, char** argv);

/// Each command has a line in main.cpp.
Command gradients_command();
Command fuse_command();
Command transform_command();
Command track_command();
Command associate_command();
Command calibrate_command();
Command score_command();
Command serve_command();
Command share_command();
Command combine_command();
Command demo_command();
Command info_command();
Command bench_command();

}  // namespace fusegrad::cli
