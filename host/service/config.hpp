#pragma once

#include <string>
#include <vector>

#include "fusegrad/loss_node.hpp"
#include "fusegrad/mqtt.hpp"
#include "host/options/options.hpp"

namespace fusegrad::service {

struct ChannelConfig {
  Channel channel;
  std::vector<Id> neighbors;
  host::Options options{host::kForChannel};
  bool has_groups = false;
};

/// A node's configuration file. Its paths have been made relative to the working directory.
struct Config {
  Id id = "loss";
  MqttOptions mqtt{};
  std::string password_file{};
  std::string password_env{};
  RuntimeOptions runtime{};
  LossNodeOptions node{};  ///< Without its runtime and shard
  std::string metrics_host = "127.0.0.1";
  int metrics_port = 0;  ///< 0 for none
  std::vector<ChannelConfig> channels{};
};

/// Throws `InputError`, with the line, for any key or value that is wrong. The files of poses and
/// targets are not read yet.
Config read_config(const std::string& path);

/// Returns a channel's cost, with the files of senders and poses read. Throws `InputError`.
ChannelCost cost_of(const ChannelConfig& channel);

/// The targets of each channel, null where it has none. Throws `InputError`, and
/// `strictly` also for a file that could answer nothing, or has a target that is not valid.
std::vector<std::shared_ptr<const TargetTable>> read_all_targets(const Config& config, bool strictly = false);

}  // namespace fusegrad::service
