#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <unordered_map>

#include "fusegrad/mqtt.hpp"

struct mosquitto;

namespace fusegrad::mqtt {

struct Address {
  std::string host;
  int port;
  bool tls;
};

/// Throws `std::invalid_argument`.
Address parse_address(const std::string& broker);

/// One subscription at a broker, kept up by a thread of its own.
class Connection {
 public:
  using Receiver = std::function<void(std::string_view topic, std::string_view payload)>;

  /// `receive` is called on that thread.
  Connection(const MqttOptions& options, std::string filter, Receiver receive);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  /// Waits while too much waits for the broker, which takes payloads however slow their receiver is. Returns
  /// false if there is no connection, or the broker has stalled.
  bool publish(const std::string& topic, std::string_view payload, bool retain);

  /// Fills in what the connection knows.
  void report(MqttStats& stats) const;

 private:
  void set_up();
  void keep_up(const std::stop_token& stop);
  int connect();
  void on_connect(int reason);
  void on_subscribe(int reason);
  void on_publish(int id, int reason);

  /// Logs it, unless it only repeats the last.
  void fail(const std::string& cause);
  void log(LogLevel level, const std::string& text) const;

  const MqttOptions& options_;
  const Address address_;
  const std::string filter_;
  const Receiver receive_;
  std::unique_ptr<mosquitto, void (*)(mosquitto*)> client_;
  std::string library_error_;  // The network's thread alone uses these two.
  std::string last_failure_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  bool tried_ = false;
  MqttStats stats_;
  std::unordered_map<int, std::size_t> unacknowledged_;  // Bytes, by packet id
  std::size_t unacknowledged_bytes_ = 0;

  std::mutex publish_mutex_;  // So that no acknowledgement overtakes the note of its packet
  std::jthread thread_;
};

}  // namespace fusegrad::mqtt
