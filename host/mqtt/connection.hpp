#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <thread>

#include "host/mqtt/announcements.hpp"
#include "host/mqtt/client.hpp"
#include "host/mqtt/payloads.hpp"

namespace fusegrad::mqtt {

/// One party's subscription at a broker, kept up by a thread of its own.
class Connection final : Client::Listener {
 public:
  using Receiver =
      std::function<void(std::string_view topic, std::string_view payload, std::string_view token)>;

  /// `receive` is called on that thread, and must not call back.
  Connection(const MqttOptions& options, const Id& id, Receiver receive);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() override;

  /// Waits while too much waits for the broker, which takes payloads however slow their receiver is. Returns
  /// false if there is no connection, or the broker has stalled.
  bool publish(const std::string& topic, std::string_view payload, std::string_view token = {});

  /// As `Communicator::recoveries`, for the receiver of a topic. While that is not there, this sends it
  /// `probe`, a payload with no messages, a few times a second.
  std::uint64_t recoveries(const std::string& topic, std::string_view probe);

  /// Never waits. The broker retains it.
  void announce(const std::string& topic, std::string_view payload);

  [[nodiscard]] PayloadLimits limits_for(const std::string& topic) const;

  /// Counts nothing as `unreadable` or `dropped`, and as `unsent` only what a broken connection lost.
  [[nodiscard]] MqttStats stats() const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  /// What the broker's receipts show of a topic's receiver.
  struct Presence {
    bool is_absent = false;
    std::uint64_t returns = 0;
    std::chrono::steady_clock::time_point last_probe{};
  };

  struct Packet {
    std::size_t bytes;
    bool acknowledged;
    std::uint64_t order;
    Presence* receiver;  ///< Null if nobody has asked about it
  };

  void keep_up(const std::stop_token& stop);
  std::string connect(const std::stop_token& stop, Lock& lock);
  void note_end(std::chrono::steady_clock::duration lasted);
  std::string serve(const std::stop_token& stop, Lock& lock);
  void forget_packets();
  bool send(Publication publication);
  void send_announcements();
  void wake() const;
  void lower_limit(std::size_t refused_bytes);

  void on_connect(std::string_view refusal, const BrokerLimits& limits) override;
  void on_subscribe(int id, std::string_view refusal) override;
  void on_published(int id, const Receipt& receipt) override;
  void on_message(std::string_view topic, std::string_view payload, std::string_view token) override;

  /// The user's log is called later, without the lock.
  void log(LogLevel level, std::string text) { lines_.emplace_back(level, std::move(text)); }
  void pass_on(Lock& lock);

  const MqttOptions& options_;
  const std::string filter_;
  const std::string own_topic_;
  const std::string name_;  ///< Unlike any other party's
  const Receiver receive_;
  const std::unique_ptr<const int, void (*)(const int*)> wake_up_;

  mutable std::mutex mutex_;  // For the rest
  std::condition_variable_any changed_;
  std::shared_ptr<Client> client_;
  BrokerLimits broker_;
  int subscription_ = 0;
  bool watches_drops_;          ///< Whether it subscribes to the broker's count of them
  int drops_subscription_ = 0;  ///< Until the broker answers it
  int short_connections_ = 0;   ///< In a row
  std::map<std::string, Presence> receivers_;
  std::string refusal_;
  std::set<std::string> failures_;  ///< The failures logged since the last connection
  std::vector<std::pair<LogLevel, std::string>> lines_;
  bool tried_ = false;
  bool stalled_ = false;
  MqttStats stats_;
  Announcements announcements_;

  std::multimap<int, Packet> packets_;  ///< The packets not yet written or acknowledged, by id
  int sending_id_ = 0;
  bool sending_is_done_ = false;
  std::uint64_t packets_sent_ = 0;
  std::size_t waiting_bytes_ = 0;
  std::size_t unacknowledged_ = 0;
  std::size_t largest_passed_ = 0;  ///< The largest payload that this broker has let through
  std::size_t found_limit_ = MqttCommunicator::kLongestPayload;

  std::jthread thread_;
};

}  // namespace fusegrad::mqtt
