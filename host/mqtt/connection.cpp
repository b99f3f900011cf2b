#include "host/mqtt/connection.hpp"

#include <algorithm>
#include <bit>
#include <regex>
#include <stdexcept>
#include <utility>

#include <mosquitto.h>
#include <mqtt_protocol.h>

namespace fusegrad::mqtt {
namespace {

using namespace std::chrono_literals;

constexpr int kQos = 1;  // Only so that the broker says when it refuses. The reply is what acknowledges.
constexpr int kKeepAliveSeconds = 15;
constexpr std::size_t kMostUnacknowledged = 1000;
constexpr auto kPatience = 5s;
constexpr std::chrono::milliseconds kFirstPause = 100ms;
constexpr std::chrono::milliseconds kLongestPause = 2s;

mosquitto* make_client(void* owner) {
  static const int kStarted = mosquitto_lib_init();
  mosquitto* client = kStarted == MOSQ_ERR_SUCCESS ? mosquitto_new(nullptr, true, owner) : nullptr;
  if (client == nullptr) throw std::runtime_error("libmosquitto could not start");
  return client;
}

const char* or_null(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

}  // namespace

Address parse_address(const std::string& broker) {
  static const std::regex kForm(R"(mqtt(s?)://(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))(?::(\d{1,5}))?/?)");
  std::smatch parts;
  if (broker.size() < 300 && std::regex_match(broker, parts, kForm)) {
    const bool tls = parts.length(1) > 0;
    const int usual_port = tls ? 8883 : 1883;
    const int port = parts[4].matched ? std::stoi(parts[4]) : usual_port;
    if (port >= 1 && port <= 65535) return {parts[parts[2].matched ? 2 : 3], port, tls};
  }
  // It is not quoted, since it may hold a password.
  throw std::invalid_argument(
      "a broker is written mqtt://HOST[:PORT] or mqtts://HOST[:PORT], with no user or password in it");
}

Connection::Connection(const MqttOptions& options, std::string filter, Receiver receive)
    : options_(options),
      address_(parse_address(options.broker)),
      filter_(std::move(filter)),
      receive_(std::move(receive)),
      client_(make_client(this), mosquitto_destroy) {
  set_up();
  thread_ = std::jthread([this](const std::stop_token& stop) { keep_up(stop); });
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, kPatience, [this] { return tried_; });
}

Connection::~Connection() {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, kPatience, [this] { return unacknowledged_.empty() || !stats_.connected; });
  lock.unlock();
  thread_.request_stop();
}

void Connection::set_up() {
  mosquitto* client = client_.get();
  const auto check = [](int result, const std::string& what) {
    if (result != MOSQ_ERR_SUCCESS)
      throw std::invalid_argument(what + " cannot be used: " + mosquitto_strerror(result));
  };
  mosquitto_threaded_set(client, true);
  mosquitto_int_option(client, MOSQ_OPT_PROTOCOL_VERSION, MQTT_PROTOCOL_V5);
  mosquitto_int_option(client, MOSQ_OPT_TCP_NODELAY, 1);
  check(mosquitto_username_pw_set(client, or_null(options_.user), or_null(options_.password)),
        "the user or password");
  const bool has_files = !(options_.ca_file + options_.cert_file + options_.key_file).empty();
  if (has_files && !address_.tls)
    throw std::invalid_argument("certificates are for TLS, so the broker must start with mqtts://");
  if (address_.tls) {
    check(mosquitto_tls_set(client, or_null(options_.ca_file),
                            options_.ca_file.empty() ? "/etc/ssl/certs" : nullptr,
                            or_null(options_.cert_file), or_null(options_.key_file), nullptr),
          "ca_file, cert_file or key_file (each must be readable, and the last two come together)");
  }

  mosquitto_connect_v5_callback_set(client,
                                    [](mosquitto*, void* self, int reason, int, const mosquitto_property*) {
                                      static_cast<Connection*>(self)->on_connect(reason);
                                    });
  mosquitto_subscribe_callback_set(client, [](mosquitto*, void* self, int, int, const int* granted) {
    static_cast<Connection*>(self)->on_subscribe(*granted);
  });
  mosquitto_publish_v5_callback_set(
      client, [](mosquitto*, void* self, int id, int reason, const mosquitto_property*) {
        static_cast<Connection*>(self)->on_publish(id, reason);
      });
  mosquitto_message_callback_set(client, [](mosquitto*, void* self, const mosquitto_message* message) {
    static_cast<Connection*>(self)->receive_(message->topic, {static_cast<const char*>(message->payload),
                                                              static_cast<std::size_t>(message->payloadlen)});
  });
  mosquitto_log_callback_set(client, [](mosquitto*, void* self, int level, const char* text) {
    if (level == MOSQ_LOG_ERR)
      static_cast<Connection*>(self)->library_error_ = std::string(" (") + text + ")";
  });
}

/// The broker is told the longest packet, so that a longer one is never even read.
int Connection::connect() {
  constexpr std::size_t kRoomForTheTopic = 1024;
  mosquitto_property* properties = nullptr;
  mosquitto_property_add_int32(&properties, MQTT_PROP_MAXIMUM_PACKET_SIZE,
                               MqttCommunicator::kLongestPayload + kRoomForTheTopic);
  const int result = mosquitto_connect_bind_v5(client_.get(), address_.host.c_str(), address_.port,
                                               kKeepAliveSeconds, nullptr, properties);
  mosquitto_property_free_all(&properties);
  return result;
}

void Connection::keep_up(const std::stop_token& stop) {
  constexpr int kPollMilliseconds = 100;
  for (auto pause = kFirstPause; !stop.stop_requested(); pause = std::min(2 * pause, kLongestPause)) {
    library_error_.clear();
    int result = connect();
    while (result == MOSQ_ERR_SUCCESS && !stop.stop_requested())
      result = mosquitto_loop(client_.get(), kPollMilliseconds, 1);
    if (result == MOSQ_ERR_SUCCESS) break;
    if (result != MOSQ_ERR_CONN_REFUSED) fail(mosquitto_strerror(result) + library_error_);
    std::unique_lock lock(mutex_);
    if (std::exchange(stats_.connected, false)) pause = kFirstPause;
    tried_ = true;
    changed_.notify_all();
    changed_.wait_for(lock, stop, pause, [] { return false; });
  }
  if (mosquitto_disconnect(client_.get()) == MOSQ_ERR_SUCCESS) mosquitto_loop_write(client_.get(), 1);
}

void Connection::on_connect(int reason) {
  if (reason != MQTT_RC_SUCCESS) return fail(mosquitto_reason_string(reason));
  mosquitto_subscribe(client_.get(), nullptr, filter_.c_str(), kQos);
}

void Connection::on_subscribe(int reason) {
  if (reason >= MQTT_RC_UNSPECIFIED)
    log(LogLevel::error,
        "the broker refuses the subscription to " + filter_ + ": " + mosquitto_reason_string(reason));
  log(LogLevel::info, "connected to " + options_.broker);
  last_failure_.clear();
  const std::scoped_lock lock(mutex_);
  stats_.connected = true;
  ++stats_.connections;
  tried_ = true;
  changed_.notify_all();
}

void Connection::on_publish(int id, int reason) {
  std::uint64_t refusals = 0;
  {
    const std::scoped_lock lock(publish_mutex_, mutex_);
    if (const auto packet = unacknowledged_.extract(id)) unacknowledged_bytes_ -= packet.mapped();
    changed_.notify_all();
    if (reason >= MQTT_RC_UNSPECIFIED) refusals = ++stats_.refused;
  }
  if (std::has_single_bit(refusals)) {  // Ever more rarely
    log(LogLevel::error, std::string("the broker refuses what is sent (") + mosquitto_reason_string(reason) +
                             "); see its access list");
  }
}

bool Connection::publish(const std::string& topic, std::string_view payload, bool retain) {
  std::unique_lock lock(mutex_);
  const auto has_room = [this] {
    return unacknowledged_.size() < kMostUnacknowledged && unacknowledged_bytes_ < options_.max_waiting_bytes;
  };
  if (!changed_.wait_for(lock, kPatience, [&] { return has_room() || !stats_.connected; }) ||
      !stats_.connected)
    return false;
  lock.unlock();
  const std::scoped_lock in_order(publish_mutex_);
  int id = 0;
  if (mosquitto_publish(client_.get(), &id, topic.c_str(), static_cast<int>(payload.size()), payload.data(),
                        kQos, retain) != MOSQ_ERR_SUCCESS)
    return false;
  lock.lock();
  unacknowledged_bytes_ += payload.size() - std::exchange(unacknowledged_[id], payload.size());
  return true;
}

void Connection::report(MqttStats& stats) const {
  const std::scoped_lock lock(mutex_);
  stats.connected = stats_.connected;
  stats.connections = stats_.connections;
  stats.refused = stats_.refused;
}

void Connection::fail(const std::string& cause) {
  if (std::exchange(last_failure_, cause) != cause)
    log(LogLevel::warning, "no connection to " + options_.broker + ", and trying again: " + cause);
}

void Connection::log(LogLevel level, const std::string& text) const {
  if (options_.log) options_.log(level, text);
}

}  // namespace fusegrad::mqtt
