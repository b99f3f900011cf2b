#pragma once

#include <string>
#include <vector>

#include "fusegrad/loss_node.hpp"
#include "fusegrad/mqtt.hpp"

namespace fusegrad::service {

struct ChannelConfig {
  Channel channel;
  std::vector<Id> neighbors;
  ChannelCost cost;         ///< Without its targets
  std::string target_file;  ///< Empty if it has none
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

/// Throws `InputError`, with the line, for any key or value that is wrong. It opens no other file.
Config read_config(const std::string& path);

/// The targets of each channel, null where it has none. Throws `InputError`.
std::vector<std::shared_ptr<const TargetTable>> read_all_targets(const Config& config);

}  // namespace fusegrad::service
