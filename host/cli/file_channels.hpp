#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "host/cli/batch_flags.hpp"

namespace fusegrad::cli {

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
