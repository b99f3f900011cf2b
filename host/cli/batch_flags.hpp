/// The flags and help texts that several commands share.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/cli/command.hpp"
#include "host/io/result_writers.hpp"

namespace fusegrad::cli {

struct OutputOptions {
  std::string path = "-";
  std::optional<host::Format> chosen_format;

  /// Unless one was chosen, it follows the path's ending.
  [[nodiscard]] host::Format format() const;
};

/// The options of a command that reads messages, and its files.
struct BatchOptions : host::Options {
  using Options::Options;

  std::vector<std::string> files;
  std::string rejects;
  OutputOptions output;
};

/// Returns `flags`, and then one for each option of `options.use`. The options must outlive the command's
/// run.
std::vector<Flag> flags_of(host::Options& options, std::vector<Flag> flags = {});
std::vector<Flag> flags_of(OutputOptions& options, std::vector<Flag> flags = {});
/// Adds the options' flags, the files and, unless the command writes shares, the output.
std::vector<Flag> flags_of(BatchOptions& options, std::vector<Flag> flags = {});

/// Returns an option's flag, as in --max-age.
std::string flag_of(std::string_view option);
/// Spells each option that an error marks, as in `max_age`, as its flag.
std::string with_flags(std::string text);

std::string costs_help();
std::string rules_help();

/// Throws `std::invalid_argument` if an output is an input or another output, under any name, if its
/// ending stands for a format that is not written, or if standard input would be read twice. "-" is standard
/// input or output, and an empty name is none.
void check_names(std::span<const std::string> inputs, std::span<const std::string> outputs);

/// One channel on which a file's messages are answered.
struct FileChannel {
  using Senders = std::function<bool(std::string_view)>;

  host::Options options;
  Channel channel{};  ///< With no name, it takes the name of its cost.
  Senders answers{};  ///< Empty for every sender
  Senders joins{};    ///< Whose messages make up its groups, likewise
};

/// Returns the channels that a node with this file would answer on, in the file's order. They take from
/// `options` how to read the messages, and `options` takes from the file where to compute.
std::vector<FileChannel> channels_in(const std::string& config, BatchOptions& options);

}  // namespace fusegrad::cli
