#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <future>
#include <set>
#include <thread>

#include <prometheus/exposer.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "host/io/input_error.hpp"
#include "host/options/setup.hpp"
#include "host/service/config.hpp"
#include "host/service/metrics.hpp"

namespace fusegrad::service {
namespace {

LogSink make_log(const Id& name) {
  const auto logger =
      std::make_shared<spdlog::logger>(name, std::make_shared<spdlog::sinks::stderr_sink_mt>());
  return [logger](LogLevel level, std::string_view text) {
    std::string line(text);  // The text may quote a neighbour, who must not be able to start a line.
    std::ranges::replace_if(line, [](unsigned char c) { return c < ' '; }, ' ');
    logger->log(
        std::array{spdlog::level::info, spdlog::level::warn, spdlog::level::err}[static_cast<int>(level)],
        line);
  };
}

std::string password_of(const Config& config) {
  std::string password;
  if (!config.password_env.empty()) {
    const char* value = std::getenv(config.password_env.c_str());
    if (value == nullptr)
      throw std::runtime_error("password_env names " + config.password_env + ", which is not set");
    password = value;
  } else if (!config.password_file.empty()) {
    std::ifstream file(config.password_file);
    if (!std::getline(file, password))
      throw host::InputError(config.password_file, file.eof() ? "the file is empty" : std::strerror(errno));
    if (password.ends_with('\r')) password.pop_back();
  }
  return password;
}

/// Gives each channel's cost the targets of its file. Throws `InputError` if some channel cannot use them.
void load_targets(std::span<const host::Setup> setups, std::vector<ChannelCost>& costs) {
  for (std::size_t k = 0; k < costs.size(); ++k) costs[k].targets = setups[k].live_targets(costs[k]);
}

void set_channels(LossNode& node, const Config& config, const std::vector<ChannelCost>& costs) {
  for (std::size_t k = 0; k < config.channels.size(); ++k) {
    for (const Id& neighbor : config.channels[k].neighbors)
      node.add_neighbor(neighbor, config.channels[k].channel, costs[k]);
  }
}

/// Shards count up from the port, so that they can share a machine.
std::unique_ptr<prometheus::Exposer> expose(const std::shared_ptr<Metrics>& metrics, const Config& config,
                                            int shard) {
  if (config.metrics_port == 0) return nullptr;
  const std::string& host = config.metrics_host;
  const bool is_bare_ipv6 = host.find(':') != std::string::npos && !host.starts_with('[');
  const std::string address =
      fmt::format("{}:{}", is_bare_ipv6 ? '[' + host + ']' : host, config.metrics_port + shard);
  try {
    auto exposer = std::make_unique<prometheus::Exposer>(address);
    exposer->RegisterCollectable(metrics);
    return exposer;
  } catch (const std::exception&) {
    const char* also =
        address.starts_with('[') ? ", or the library CivetWeb was built without IPv6, as Debian's is" : "";
    throw std::runtime_error("cannot serve metrics on " + address +
                             ": the port is in use, or that is no address of this machine" + also);
  }
}

/// Threads made after this inherit the block, so the signals wait for `sigtimedwait`.
sigset_t block_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

/// Once for each party, however often it has asked.
void answer_requests(LossNode& node) {
  std::set<Id> askers;
  for (const Message& message : node.take_other_messages()) {
    const auto* control = std::get_if<ControlMessage>(&message);
    if (control != nullptr && control->command == ControlCommand::get_node_info)
      askers.insert(control->sender);
  }
  for (const Id& asker : askers) node.announce_mode(asker);
}

/// Runs the node until a signal says to stop. What the node throws comes out here.
void run_until_signal(LossNode& node, const MqttCommunicator& transport, const sigset_t& signals,
                      const std::function<void()>& read_targets) {
  std::packaged_task<void(std::stop_token)> run([&node](const std::stop_token& stop) { node.run(stop); });
  std::future<void> outcome = run.get_future();
  std::jthread stepper(std::move(run));
  std::uint64_t connections = 0;
  while (outcome.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    // A broker that has restarted has lost the retained mode, and one that has not may hold an old one.
    if (const std::uint64_t now = transport.stats().connections; std::exchange(connections, now) != now)
      node.announce_mode();
    answer_requests(node);
    constexpr timespec kTick{.tv_sec = 0, .tv_nsec = 50'000'000};
    const int signal = sigtimedwait(&signals, nullptr, &kTick);
    if (signal == SIGTERM || signal == SIGINT) break;
    if (signal == SIGHUP) read_targets();
  }
  stepper.request_stop();
  outcome.get();
}

}  // namespace

void serve(const Config& config, int shard) {
  const sigset_t signals = block_signals();
  const Id id = shard_id(config.id, shard, config.node.shards);
  const LogSink log = make_log(id);
  std::vector<host::Setup> setups;
  std::vector<ChannelCost> costs;
  setups.reserve(config.channels.size());
  costs.reserve(config.channels.size());
  for (const ChannelConfig& channel : config.channels)
    costs.push_back(setups.emplace_back(channel.options).live_job());
  load_targets(setups, costs);
  LossNodeOptions options = config.node;
  options.shard = shard;
  if (options.shards > 1 && !options.state_file.empty()) options.state_file += fmt::format(".{}", shard);
  options.runtime = Runtime(config.runtime);
  options.runtime.context().set_log_sink(log);

  MqttOptions mqtt = config.mqtt;
  mqtt.password = password_of(config);
  if (mqtt.user == config.id) mqtt.user = id;  // An access list knows each shard by its own name.
  mqtt.log = log;
  mqtt.expect_sole_owner = true;
  mqtt.mode_lifetime = std::chrono::ceil<std::chrono::seconds>(2 * options.period) + std::chrono::seconds(1);
  const auto transport = std::make_shared<MqttCommunicator>(id, mqtt);
  const auto metrics = std::make_shared<Metrics>(transport);
  LossNode node(id, metrics, {}, options);
  set_channels(node, config, costs);
  node.restore();
  metrics->watch(node);
  const auto exposer = expose(metrics, config, shard);

  run_until_signal(node, *transport, signals, [&] {
    try {
      load_targets(setups, costs);
      set_channels(node, config, costs);
      log(LogLevel::info, "read the targets again");
    } catch (const std::exception& failure) {
      log(LogLevel::error, std::string("keeping the old targets: ") + failure.what());
    }
  });
  const LossNodeStats stats = node.stats();
  log(LogLevel::info, fmt::format("stopped after {} messages, {} gradients and {} rejections",
                                  stats.info_messages, stats.gradients, stats.rejections));
}

}  // namespace fusegrad::service
