#include "host/service/config.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <limits>

#include "host/io/input_error.hpp"
#include "host/io/target_file.hpp"
#include "host/mqtt/connection.hpp"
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

void read_node(const toml::table& table, const std::string& path, Config& config) {
  const Section node(table, path,
                     {"id",
                      "broker",
                      "period",
                      "shards",
                      "user",
                      "password_file",
                      "password_env",
                      "ca_file",
                      "cert_file",
                      "key_file",
                      "backend",
                      "precision",
                      "threads",
                      "device",
                      "max_pairs",
                      "max_pairs_per_sender",
                      "max_neighbors",
                      "max_dim",
                      "metrics_port",
                      "metrics_host"});
  node.read_between("shards", config.node.shards, 1, 1024);
  node.read("id", config.id, [&] {
    MqttCommunicator::check_id(config.id);
    MqttCommunicator::check_id(shard_id(config.id, config.node.shards - 1, config.node.shards));
  });
  node.read("broker", config.mqtt.broker, [&] { mqtt::parse_address(config.mqtt.broker); });
  read_seconds(node, "period", config.node.period, 0.001);
  node.read("user", config.mqtt.user);
  node.read_path("password_file", config.password_file);
  node.read("password_env", config.password_env);
  if (node.has("password_file") && node.has("password_env"))
    node.refuse("password_env", "give password_file or password_env, not both");
  for (const char* key : {"password_file", "password_env"}) {
    if (node.has(key) && !node.has("user")) node.refuse(key, "a password needs a user");
  }
  node.read_path("ca_file", config.mqtt.ca_file);
  node.read_path("cert_file", config.mqtt.cert_file);
  node.read_path("key_file", config.mqtt.key_file);
  for (const char* key : {"ca_file", "cert_file", "key_file"}) {
    if (node.has(key) && !mqtt::parse_address(config.mqtt.broker).tls)
      node.refuse(key, "certificates are for TLS, so the broker must start with mqtts://");
  }
  const auto check_runtime = [&] { Context{config.runtime}; };
  node.read("backend", config.runtime.backend, check_runtime);
  node.read("threads", config.runtime.threads, check_runtime);
  node.read("device", config.runtime.device, check_runtime);
  node.read_choice("precision", config.node.precision, {"f64", "f32"});
  node.read_between<std::size_t>("max_pairs", config.node.max_pairs, 1, kAnyCount);
  node.read_between<std::size_t>("max_pairs_per_sender", config.node.max_pairs_per_sender, 1, kAnyCount);
  node.read_between<std::size_t>("max_neighbors", config.node.max_neighbors, 1, kAnyCount);
  node.read_between("max_dim", config.node.max_dim, 1, kMaxDim);
  node.read_between("metrics_port", config.metrics_port, 0, 65536 - config.node.shards);
  node.read("metrics_host", config.metrics_host);
}

void read_cost(const Section& section, ChannelCost& spec) {
  if (section.has("cost") && section.has("expr")) section.refuse("expr", "give cost or expr, not both");
  Parameters parameters;
  section.read("set", parameters);
  section.with<std::string>("expr",
                            [&](const std::string& source) { spec.cost = compile(source, {parameters}); });
  section.with<std::string>("cost", [&](const std::string& name) { spec.cost = Cost(name); });
  if (section.has("cost"))
    section.read("set", parameters, [&] { spec.cost = std::get<Cost>(spec.cost).with(parameters); });
  section.read_between("weight", spec.weight, -1e300, 1e300);
  read_seconds(section, "max_age", spec.max_age, 0);

  Fusion fusion(Rule::information);
  section.with<std::string>("through", [&](const std::string& name) {
    fusion.rule = rule_named(name);
    const auto* cost = std::get_if<Cost>(&spec.cost);
    if (cost != nullptr && cost->info().of_group && fusion.rule != Rule::information)
      throw std::invalid_argument("this cost goes through information, and no other rule");
  });
  section.read_choice("weights", fusion.weights, {"det", "trace", "equal"});
  section.with<std::string>("weights", [&](const std::string& /*name*/) { fusion.check(); });
  section.read("smoothing", fusion.smoothing, [&] { fusion.check(); });
  if (section.has("through")) spec.through = fusion;

  const auto check_sensors = [&] { spec.sensors.check(); };
  section.read("axes", spec.sensors.axes, check_sensors);
  section.read("angles", spec.sensors.angles, check_sensors);
  section.read("gate", spec.sensors.gate, check_sensors);
  section.read("min_variance", spec.sensors.min_variance, check_sensors);
}

void read_channel(const toml::table& table, const std::string& path, Config& config) {
  const Section section(table, path,
                        {"name", "mode", "neighbors", "cost", "expr", "set", "target", "weight", "through",
                         "weights", "smoothing", "max_age", "axes", "angles", "gate", "min_variance"});
  for (const std::string key : {"name", "neighbors"}) {
    if (!section.has(key)) section.refuse(key, "this channel needs the key " + key);
  }
  ChannelConfig own;
  section.read("name", own.channel.name);
  section.read_choice("mode", own.channel.mode,
                      std::vector<std::string>(wire::kModes.begin(), wire::kModes.end()));
  section.read("neighbors", own.neighbors, [&] {
    if (own.neighbors.empty()) throw std::invalid_argument("name at least one, or \"*\" for anyone");
    std::ranges::for_each(own.neighbors, MqttCommunicator::check_id);
  });
  for (const ChannelConfig& other : config.channels) {
    const auto twice = std::ranges::find_first_of(own.neighbors, other.neighbors);
    if (other.channel == own.channel && twice != own.neighbors.end())
      section.refuse("neighbors", host::excerpt(*twice) + " has a channel of this name and mode already");
  }
  read_cost(section, own.cost);
  section.read_path("target", own.target_file);
  if (!std::holds_alternative<Cost>(own.cost.cost)) {
    if (own.channel.mode == Mode::probe) section.refuse("cost", "a probe channel needs cost or expr");
    for (const std::string key : {"set", "target", "through", "axes", "angles", "gate", "min_variance"}) {
      if (section.has(key)) section.refuse(key, key + " needs cost or expr");
    }
  }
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

std::vector<std::shared_ptr<const TargetTable>> read_all_targets(const Config& config) {
  std::map<std::string, std::shared_ptr<const TargetTable>> by_file{{"", nullptr}};
  std::vector<std::shared_ptr<const TargetTable>> targets;
  for (const ChannelConfig& channel : config.channels) {
    const std::string& file = channel.target_file;
    if (!by_file.contains(file))
      by_file[file] = std::make_shared<const TargetTable>(host::read_targets(file));
    targets.push_back(by_file[file]);
  }
  return targets;
}

}  // namespace fusegrad::service
