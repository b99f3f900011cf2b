#include "host/service/config.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <limits>

#include "host/io/input_error.hpp"
#include "host/mqtt/client.hpp"
#include "host/node/neighbors.hpp"
#include "host/options/setup.hpp"
#include "host/service/section.hpp"
#include "host/wire/json.hpp"

namespace fusegrad::service {
namespace {

constexpr std::size_t kLongestFile = std::size_t{4} << 20;
constexpr std::size_t kAnyCount = std::numeric_limits<std::uint32_t>::max();
constexpr double kLongestSeconds = 1e9;

void read_seconds(const Section& section, const std::string& key, std::chrono::nanoseconds& into,
                  double least) {
  double seconds = std::chrono::duration<double>(into).count();
  section.read_between(key, seconds, least, kLongestSeconds);
  into = std::chrono::round<std::chrono::nanoseconds>(std::chrono::duration<double>(seconds));
}

std::vector<std::string> keys_of(host::Use use, std::vector<std::string> keys) {
  for (const host::OptionInfo& option : host::options_for(use)) keys.emplace_back(option.name);
  return keys;
}

void read_node(const toml::table& table, const std::string& path, Config& config) {
  const Section node(table, path,
                     keys_of(host::kForNode, {"id",
                                              "broker",
                                              "period",
                                              "shards",
                                              "user",
                                              "password_file",
                                              "password_env",
                                              "ca_file",
                                              "cert_file",
                                              "key_file",
                                              "max_pairs",
                                              "max_pairs_per_sender",
                                              "max_neighbors",
                                              "max_dim",
                                              "metrics_port",
                                              "metrics_host",
                                              "switch_modes",
                                              "max_payload",
                                              "allow_cleartext_password",
                                              "state_file"}));
  std::string state_file;
  node.read_path("state_file", state_file);
  config.node.state_file = state_file;
  node.read("switch_modes", config.node.switch_modes);
  node.read_between<std::size_t>("max_payload", config.mqtt.max_payload, 1024,
                                 MqttCommunicator::kLongestPayload);
  node.read_between("shards", config.node.shards, 1, 1024);
  node.read("id", config.id, [&] {
    MqttCommunicator::check_id(config.id);
    MqttCommunicator::check_id(shard_id(config.id, config.node.shards - 1, config.node.shards));
  });
  node.read("broker", config.mqtt.broker, [&] { mqtt::parse_address(config.mqtt.broker); });
  read_seconds(node, "period", config.node.period, 0.001);
  node.read("allow_cleartext_password", config.mqtt.allow_cleartext_password);
  node.read("user", config.mqtt.user);
  node.read_path("password_file", config.password_file);
  node.read("password_env", config.password_env);
  if (node.has("password_file") && node.has("password_env"))
    node.refuse("password_env", "give password_file or password_env, not both");
  for (const char* key : {"password_file", "password_env"}) {
    if (!node.has(key)) continue;
    if (!node.has("user")) node.refuse(key, "a password needs a user");
    try {
      mqtt::check_password_is_safe(config.mqtt);
    } catch (const std::invalid_argument& fault) {
      node.refuse(key, fault.what());
    }
  }
  node.read_path("ca_file", config.mqtt.ca_file);
  node.read_path("cert_file", config.mqtt.cert_file);
  node.read_path("key_file", config.mqtt.key_file);
  for (const char* key : {"ca_file", "cert_file", "key_file"}) {
    if (node.has(key) && !mqtt::parse_address(config.mqtt.broker).tls)
      node.refuse(key, "certificates are for TLS, so the broker must start with mqtts://");
  }
  host::Options options(host::kForNode);
  node.read_options(options, [&] { Context{options.runtime}; });
  config.runtime = options.runtime;
  config.node.precision = options.job.precision;
  node.read_between<std::size_t>("max_pairs", config.node.max_pairs, 1, kAnyCount);
  node.read_between<std::size_t>("max_pairs_per_sender", config.node.max_pairs_per_sender, 1, kAnyCount);
  node.read_between<std::size_t>("max_neighbors", config.node.max_neighbors, 1, kAnyCount);
  node.read_between("max_dim", config.node.max_dim, 1, kMaxDim);
  node.read_between("metrics_port", config.metrics_port, 0, 65536 - config.node.shards);
  node.read("metrics_host", config.metrics_host);
}

/// Finds every fault that shows without the file of poses, which may be long.
void check_options(const Section& section, ChannelConfig& own, int shards) {
  const host::Options& options = own.options;
  if (!options.has("cost") && !options.has("expr")) {
    if (own.channel.mode == Mode::probe) section.refuse("cost", "a probe channel needs cost or expr");
    for (const std::string key : {"set", "target", "through", "axes", "angles", "gate", "min_variance"}) {
      if (options.has(key)) section.refuse(key, key + " needs cost or expr");
    }
  }
  try {
    host::Options without_poses = options;
    without_poses.poses = {};
    const host::Setup setup(without_poses);
    // The command can take the names that a file of senders needs from the messages.
    const bool has_names = options.senders.empty() || !options.steps.names.empty();
    const host::Job job = has_names ? setup.live_job() : setup.options().job;
    own.has_groups = host::fusion_of(job).has_value();
    if (!has_names) return;
    host::at_option("name", [&] {
      try {
        host::check_channel(own.channel, job, shards);
      } catch (const std::invalid_argument& fault) {
        section.refuse("name", std::string("this channel ") + fault.what());
      }
      if (job.built_in() != nullptr) host::Pipeline{job};
      if (job.tracks()) Tracker{host::tracker_options(job)};
    });
  } catch (const host::OptionError& fault) {
    const bool names_it = std::string_view(fault.what()).starts_with('`' + fault.option);
    section.refuse(fault.option, names_it ? fault.what() : fault.option + ": " + fault.what());
  }
}

void read_channel(const toml::table& table, const std::string& path, Config& config) {
  const Section section(table, path, keys_of(host::kForChannel, {"name", "mode", "neighbors"}));
  for (const std::string key : {"name", "neighbors"}) {
    if (!section.has(key)) section.refuse(key, "this channel needs the key " + key);
  }
  ChannelConfig own;
  section.read("name", own.channel.name);
  const auto choose_mode = [&](std::size_t chosen) { own.channel.mode = static_cast<Mode>(chosen); };
  const host::Field mode = host::Choice{{wire::kModes.begin(), wire::kModes.end()}, 0, choose_mode};
  section.read("mode", mode);
  section.read("neighbors", own.neighbors, [&] {
    if (own.neighbors.empty()) throw std::invalid_argument("name at least one, or \"*\" for anyone");
    std::ranges::for_each(own.neighbors, MqttCommunicator::check_id);
  });
  for (const ChannelConfig& other : config.channels) {
    const auto twice = std::ranges::find_first_of(own.neighbors, other.neighbors);
    if (other.channel == own.channel && twice != own.neighbors.end())
      section.refuse("neighbors", host::excerpt(*twice) + " has a channel of this name and mode already");
  }
  section.read_options(own.options);
  check_options(section, own, config.node.shards);
  config.channels.push_back(std::move(own));
}

toml::table parse_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kLongestFile + 1, '\0');
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.eof())
    throw host::InputError(path, file.good() ? "a configuration has at most 4 MiB" : std::strerror(errno));
  text.resize(file.gcount());
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw host::InputError(path, error.source().begin.line, error.description());
  }
}

}  // namespace

Config read_config(const std::string& path) {
  const toml::table file = parse_file(path);
  const Section top(file, path, {"node", "channel"});
  Config config;
  config.mqtt.format = WireFormat::json;  // Which anyone can read
  if (top.has("node") && !file["node"].is_table()) top.refuse("node", "write [node]");
  if (top.has("node")) read_node(*file["node"].as_table(), path, config);
  if (!file["channel"].is_array_of_tables())
    top.refuse("channel", "a node needs at least one [[channel]], in double brackets");
  for (const toml::node& channel : *file["channel"].as_array())
    read_channel(*channel.as_table(), path, config);
  return config;
}

}  // namespace fusegrad::service
