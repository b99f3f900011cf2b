#include "host/service/config.hpp"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>
#include <limits>

#include "host/batch/model_names.hpp"
#include "host/io/input_error.hpp"
#include "host/io/sender_files.hpp"
#include "host/io/target_file.hpp"
#include "host/mqtt/client.hpp"
#include "host/node/neighbors.hpp"
#include "host/service/section.hpp"
#include "host/wire/digits.hpp"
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
                      "metrics_host",
                      "switch_modes",
                      "max_payload"});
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

/// By number or by name.
void read_axes(const Section& section, const std::string& key, const std::vector<std::string>& names,
               std::vector<int>& into) {
  if (names.empty()) return section.read(key, into);
  std::vector<std::string> words;
  section.read_words(key, words);
  section.at_key(key, [&] { into = host::axis_positions(key, words, names); });
}

/// Returns the parameters that no model has.
Parameters read_steps(const Section& section, ChannelConfig& channel) {
  ChannelSteps steps;
  section.read_words("names", steps.names);
  section.read("correct", steps.correct);
  section.read("motion", steps.motion.model);
  section.read_words("state", steps.motion.state);
  section.read_between("expire_after", steps.motion.max_age, 0.0, std::numeric_limits<double>::infinity());
  std::vector<std::string> densities;
  section.read_words("process_noise", densities);
  for (const std::string& density : densities) {
    const double value = steps.process_noise.emplace_back(wire::parse_number(density).value_or(-1));
    if (value < 0 || !std::isfinite(value))
      section.refuse("process_noise", "process_noise must be finite, and 0 or more");
  }
  section.read_path("senders", channel.senders_file);
  section.read_path("poses", channel.poses_file);
  for (const std::string key : {"state", "expire_after", "process_noise"}) {
    if (section.has(key) && !section.has("motion")) section.refuse(key, key + " needs motion");
  }

  Parameters others;
  section.read("set", others);
  std::set<std::string> of_models = host::names_in(steps.motion);
  of_models.merge(host::names_in(steps.correct));
  std::string expression;
  section.read("expr", expression);
  for (const std::string& name : of_models) {
    if (!others.contains(name)) continue;
    steps.parameters[name] = others[name];
    if (!host::words_in(expression).contains(name)) others.erase(name);
  }
  if (std::ranges::any_of(std::array{"names", "correct", "motion", "senders", "poses"},
                          [&](const char* key) { return section.has(key); }))
    channel.cost.steps = std::make_shared<const ChannelSteps>(std::move(steps));
  return others;
}

void read_cost(const Section& section, ChannelCost& spec, const Parameters& parameters) {
  if (section.has("cost") && section.has("expr")) section.refuse("expr", "give cost or expr, not both");
  section.with<std::string>("expr",
                            [&](const std::string& source) { spec.cost = compile(source, {parameters}); });
  section.with<std::string>("cost", [&](const std::string& name) { spec.cost = Cost(name); });
  if (section.has("cost"))
    section.at_key("set", [&] { spec.cost = std::get<Cost>(spec.cost).with(parameters); });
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
  host::Steps named;
  if (spec.steps) named.names = spec.steps->names;
  read_axes(section, "axes", named.names, spec.sensors.axes);
  section.at_key("axes", [&] {
    check_sensors();
    if (!named.names.empty() && !spec.sensors.fits(static_cast<int>(named.names.size())))
      throw std::invalid_argument("there are not so many names");
  });
  read_axes(section, "angles", named.kept_names(spec.sensors), spec.sensors.angles);
  section.at_key("angles", check_sensors);
  section.read("gate", spec.sensors.gate, check_sensors);
  section.read("min_variance", spec.sensors.min_variance, check_sensors);
  section.read("associate", spec.associate);
  section.with<std::string>("publish", [&](const std::string& what) {
    if (what != "fused") throw std::invalid_argument("the one thing to publish is \"fused\"");
    spec.publish_fused = true;
  });
}

void read_channel(const toml::table& table, const std::string& path, Config& config) {
  const Section section(
      table, path, {"name",   "mode",          "neighbors",    "cost",      "expr",    "set",     "target",
                    "weight", "through",       "weights",      "smoothing", "max_age", "axes",    "angles",
                    "gate",   "min_variance",  "names",        "senders",   "poses",   "correct", "motion",
                    "state",  "process_noise", "expire_after", "associate", "publish"});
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
  read_cost(section, own.cost, read_steps(section, own));
  section.read_path("target", own.target_file);
  if (!std::holds_alternative<Cost>(own.cost.cost)) {
    if (own.channel.mode == Mode::probe) section.refuse("cost", "a probe channel needs cost or expr");
    for (const std::string key : {"set", "target", "through", "axes", "angles", "gate", "min_variance"}) {
      if (section.has(key)) section.refuse(key, key + " needs cost or expr");
    }
  }
  try {
    host::check_channel(own.channel, own.cost, config.node.shards);
  } catch (const std::invalid_argument& fault) {
    section.refuse("name", std::string("this channel ") + fault.what());
  }
  if (own.cost.steps && own.senders_file.empty() && own.poses_file.empty())
    section.at_key("name", [&] { host::ChannelTerms(own.cost, Runtime({.backend = "cpu"})); });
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

ChannelCost with_steps_read(const ChannelConfig& channel) {
  ChannelCost cost = channel.cost;
  if (!cost.steps) return cost;
  cost.steps = std::make_shared<const ChannelSteps>(
      host::with_files(*cost.steps, cost.sensors, channel.senders_file, channel.poses_file));
  return cost;
}

std::vector<std::shared_ptr<const TargetTable>> read_all_targets(const Config& config, bool strictly) {
  std::map<std::pair<std::string, std::vector<std::string>>, std::shared_ptr<const TargetTable>> by_file;
  std::vector<std::shared_ptr<const TargetTable>> targets;
  for (const ChannelConfig& channel : config.channels) {
    const std::string& file = channel.target_file;
    const std::vector<std::string> names =
        result_names({.name = "to_common",
                      .sensors = channel.cost.sensors,
                      .names = channel.cost.steps ? channel.cost.steps->names : std::vector<std::string>()});
    auto& table = by_file[{file, names}];
    if (!table && !file.empty()) {
      if (strictly) host::check_targets(file, names);
      table = std::make_shared<const TargetTable>(host::read_targets(file, names));
    }
    targets.push_back(table);
  }
  return targets;
}

}  // namespace fusegrad::service
