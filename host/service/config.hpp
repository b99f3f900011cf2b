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

/// Runs one shard of a node until SIGTERM or SIGINT, and logs to standard error. SIGHUP reads its targets
/// again. It must be called before the process has any other thread.
void serve(const Config& config, int shard);

}  // namespace fusegrad::service
