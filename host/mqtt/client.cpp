#include "host/mqtt/client.hpp"

#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <regex>
#include <stdexcept>

#include <arpa/inet.h>
#include <linux/sockios.h>
#include <mosquitto.h>
#include <mqtt_protocol.h>
#include <poll.h>
#include <strings.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

namespace fusegrad::mqtt {
namespace {

constexpr int kKeepAliveSeconds = 15;

mosquitto* make_client(const std::string& name, void* owner) {
  static const int kStarted = mosquitto_lib_init();
  mosquitto* client = kStarted == MOSQ_ERR_SUCCESS ? mosquitto_new(name.c_str(), true, owner) : nullptr;
  if (client == nullptr) throw std::runtime_error("libmosquitto could not start");
  return client;
}

const char* or_null(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

std::string_view refusal_in(int reason) {
  return reason >= MQTT_RC_UNSPECIFIED ? mosquitto_reason_string(reason) : "";
}

BrokerLimits limits_in(const mosquitto_property* properties) {
  std::uint32_t packet = 0;
  std::uint16_t unacknowledged = 65535;
  std::uint8_t most_qos = 1;
  std::uint8_t retains = 1;
  mosquitto_property_read_int32(properties, MQTT_PROP_MAXIMUM_PACKET_SIZE, &packet, false);
  mosquitto_property_read_int16(properties, MQTT_PROP_RECEIVE_MAXIMUM, &unacknowledged, false);
  mosquitto_property_read_byte(properties, MQTT_PROP_MAXIMUM_QOS, &most_qos, false);
  mosquitto_property_read_byte(properties, MQTT_PROP_RETAIN_AVAILABLE, &retains, false);
  return {packet, unacknowledged, most_qos > 0, retains > 0};
}

/// From 2.0.15 the library no longer ignores SIGPIPE for the whole process, and OpenSSL's writes raise it
/// when the broker has gone. While this lives, that signal is held back from this thread, and at the end it
/// is discarded.
class NoBrokenPipe {
 public:
  explicit NoBrokenPipe(bool is_needed) {
    if (!is_needed) return;
    sigset_t before;
    sigemptyset(&pipe_);
    sigaddset(&pipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_, &before);
    has_blocked_ = sigismember(&before, SIGPIPE) == 0;
  }
  NoBrokenPipe(const NoBrokenPipe&) = delete;
  NoBrokenPipe& operator=(const NoBrokenPipe&) = delete;

  ~NoBrokenPipe() {
    if (!has_blocked_) return;
    constexpr timespec kAtOnce{};
    sigtimedwait(&pipe_, nullptr, &kAtOnce);
    pthread_sigmask(SIG_UNBLOCK, &pipe_, nullptr);
  }

 private:
  sigset_t pipe_{};
  bool has_blocked_ = false;
};

void destroy(mosquitto* client) {
  const NoBrokenPipe guard(true);
  mosquitto_destroy(client);
}

bool is_this_machine(const std::string& host) {
  in_addr four{};
  in6_addr six{};
  if (inet_pton(AF_INET, host.c_str(), &four) == 1) return ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET;
  if (inet_pton(AF_INET6, host.c_str(), &six) == 1) return IN6_IS_ADDR_LOOPBACK(&six);
  return strcasecmp(host.c_str(), "localhost") == 0;
}

struct Properties {
  Properties() = default;
  Properties(const Properties&) = delete;
  Properties& operator=(const Properties&) = delete;
  ~Properties() { mosquitto_property_free_all(&list); }

  mosquitto_property* list = nullptr;
};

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
  // The address is not quoted, since it may hold a password.
  throw std::invalid_argument(
      "a broker is written mqtt://HOST[:PORT] or mqtts://HOST[:PORT], with no user or password in it");
}

void check_password_is_safe(const MqttOptions& options) {
  const Address address = parse_address(options.broker);
  if (address.tls || options.allow_cleartext_password || is_this_machine(address.host)) return;
  throw std::invalid_argument(
      "the password would go to " + address.host +
      " in the clear; use mqtts://, or set allow_cleartext_password on a network that you trust");
}

Client::Client(const MqttOptions& options, const std::string& name, Listener& listener)
    : address_(parse_address(options.broker)),
      listener_(listener),
      client_(make_client(name, this), destroy) {
  if (!options.password.empty()) check_password_is_safe(options);
  mosquitto* client = client_.get();
  const auto check = [](int result, const std::string& what) {
    if (result != MOSQ_ERR_SUCCESS)
      throw std::invalid_argument(what + " cannot be used: " + mosquitto_strerror(result));
  };
  mosquitto_int_option(client, MOSQ_OPT_PROTOCOL_VERSION, MQTT_PROTOCOL_V5);
  mosquitto_int_option(client, MOSQ_OPT_TCP_NODELAY, 1);
  check(mosquitto_username_pw_set(client, or_null(options.user), or_null(options.password)),
        "the user or password");
  const bool has_files = !(options.ca_file + options.cert_file + options.key_file).empty();
  if (has_files && !address_.tls)
    throw std::invalid_argument("certificates are for TLS, so the broker must start with mqtts://");
  if (address_.tls) {
    check(mosquitto_tls_set(client, or_null(options.ca_file),
                            options.ca_file.empty() ? "/etc/ssl/certs" : nullptr, or_null(options.cert_file),
                            or_null(options.key_file), nullptr),
          "ca_file, cert_file or key_file (each must be readable, and the last two come together)");
  }
  set_callbacks();
}

void Client::set_callbacks() {
  mosquitto* client = client_.get();
  mosquitto_connect_v5_callback_set(
      client, [](mosquitto*, void* self, int reason, int, const mosquitto_property* said) {
        static_cast<Client*>(self)->listener_.on_connect(reason == 0 ? "" : mosquitto_reason_string(reason),
                                                         limits_in(said));
      });
  mosquitto_subscribe_callback_set(client, [](mosquitto*, void* self, int id, int, const int* granted) {
    static_cast<Client*>(self)->listener_.on_subscribe(id, refusal_in(*granted));
  });
  mosquitto_publish_v5_callback_set(
      client, [](mosquitto*, void* self, int id, int reason, const mosquitto_property*) {
        static_cast<Client*>(self)->listener_.on_published(
            id, {refusal_in(reason), reason == MQTT_RC_PACKET_TOO_LARGE,
                 reason == MQTT_RC_NO_MATCHING_SUBSCRIBERS});
      });
  // The library gives its own errors here too, whose codes are all below those of a broker's reasons.
  mosquitto_disconnect_v5_callback_set(
      client, [](mosquitto*, void* self, int reason, const mosquitto_property*) {
        if (const std::string_view refusal = refusal_in(reason); !refusal.empty())
          static_cast<Client*>(self)->brokers_reason_ =
              "the broker ended the connection: " + std::string(refusal);
      });
  mosquitto_message_v5_callback_set(
      client, [](mosquitto*, void* self, const mosquitto_message* message, const mosquitto_property* beside) {
        void* token = nullptr;
        std::uint16_t size = 0;
        mosquitto_property_read_binary(beside, MQTT_PROP_CORRELATION_DATA, &token, &size, false);
        const std::unique_ptr<void, void (*)(void*)> owner(token, std::free);
        static_cast<Client*>(self)->listener_.on_message(
            message->topic,
            {static_cast<const char*>(message->payload), static_cast<std::size_t>(message->payloadlen)},
            {static_cast<const char*>(token), token != nullptr ? size : std::size_t{0}});
      });
  mosquitto_log_callback_set(client, [](mosquitto*, void* self, int level, const char* text) {
    if (level == MOSQ_LOG_ERR) static_cast<Client*>(self)->library_error_ = std::string(" (") + text + ")";
  });
}

std::string Client::cause_of(int result) const {
  if (!brokers_reason_.empty()) return brokers_reason_;
  return result == MOSQ_ERR_SUCCESS ? "" : mosquitto_strerror(result) + library_error_;
}

/// The broker is told the longest packet, so that a longer one is never even read.
std::string Client::connect() {
  const NoBrokenPipe guard(address_.tls);
  constexpr std::size_t kRoomForTheTopic = 1024;
  Properties properties;
  mosquitto_property_add_int32(&properties.list, MQTT_PROP_MAXIMUM_PACKET_SIZE,
                               MqttCommunicator::kLongestPayload + kRoomForTheTopic);
  return cause_of(mosquitto_connect_bind_v5(client_.get(), address_.host.c_str(), address_.port,
                                            kKeepAliveSeconds, nullptr, properties.list));
}

/// The library's own loop uses `select`, which stops at 1,024 open files.
std::string Client::exchange(bool readable) {
  const NoBrokenPipe guard(address_.tls);
  int result = readable ? mosquitto_loop_read(client_.get(), 1) : MOSQ_ERR_SUCCESS;
  if (result == MOSQ_ERR_SUCCESS && wants_to_write()) result = mosquitto_loop_write(client_.get(), 1);
  if (result == MOSQ_ERR_SUCCESS) result = mosquitto_loop_misc(client_.get());
  return cause_of(result == MOSQ_ERR_SUCCESS && socket() < 0 ? MOSQ_ERR_CONN_LOST : result);
}

bool Client::publish(const Publication& publication, int& id) {
  const NoBrokenPipe guard(address_.tls);
  const auto& [topic, payload, acknowledged, retained, lifetime, token] = publication;
  Properties properties;
  if (lifetime > 0)
    mosquitto_property_add_int32(&properties.list, MQTT_PROP_MESSAGE_EXPIRY_INTERVAL, lifetime);
  if (!token.empty())
    mosquitto_property_add_binary(&properties.list, MQTT_PROP_CORRELATION_DATA, token.data(), token.size());
  return mosquitto_publish_v5(client_.get(), &id, topic.c_str(), static_cast<int>(payload.size()),
                              payload.data(), acknowledged ? 1 : 0, retained,
                              properties.list) == MOSQ_ERR_SUCCESS;
}

/// Without acknowledgements. With them a broker keeps only some twenty payloads under way, queues a thousand,
/// and drops the rest of a burst.
int Client::subscribe(const std::string& filter) {
  int id = 0;
  mosquitto_subscribe(client_.get(), &id, filter.c_str(), 0);
  return id;
}

/// A socket that is closed with input unread resets its connection, and the broker loses what it has yet to
/// read.
void Client::close() {
  using namespace std::chrono_literals;
  const NoBrokenPipe guard(address_.tls);
  const int kept_open = dup(socket());
  if (kept_open < 0) return;
  mosquitto_disconnect(client_.get());
  shutdown(kept_open, SHUT_WR);
  std::array<char, 1 << 14> ignored{};
  pollfd watched{kept_open, POLLIN, 0};
  for (const auto end = std::chrono::steady_clock::now() + 2s; std::chrono::steady_clock::now() < end;) {
    if (poll(&watched, 1, 100) > 0 && read(kept_open, ignored.data(), ignored.size()) <= 0) break;
  }
  ::close(kept_open);
}

int Client::socket() const { return mosquitto_socket(client_.get()); }

bool Client::wants_to_write() const { return mosquitto_want_write(client_.get()); }

bool Client::is_idle() const {
  int unsent = 0;
  return !wants_to_write() && (ioctl(socket(), SIOCOUTQNSD, &unsent) != 0 || unsent == 0);
}

}  // namespace fusegrad::mqtt
