/// One attempt to be connected, on libmosquitto. The library would send an unacknowledged payload again after
/// each reconnection, even one that caused the break, so each attempt has a client of its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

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

/// Throws `std::invalid_argument` if a password would go in the clear to another host, and that is not
/// allowed.
void check_password_is_safe(const MqttOptions& options);

/// What a broker says that it takes.
struct BrokerLimits {
  std::size_t packet = 0;  ///< In bytes, or 0 if it has not said
  std::size_t unacknowledged = 65535;
  bool acknowledges = true;
  bool retains = true;
};

struct Publication {
  const std::string& topic;
  std::string_view payload;
  bool acknowledged = false;
  bool retained = false;
  std::uint32_t lifetime = 0;  ///< In seconds, or 0 for ever
  std::string_view token{};    ///< The token travels beside the payload.
};

/// What a broker says of a payload.
struct Receipt {
  std::string_view refusal;
  bool too_large;
  bool nobody_listens;
};

/// One thread at a time may use it. Its functions call the listener.
class Client {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    /// Each refusal is empty if all is well.
    virtual void on_connect(std::string_view refusal, const BrokerLimits& limits) = 0;
    virtual void on_subscribe(int id, std::string_view refusal) = 0;
    /// Once a payload is acknowledged or, if it is not to be, written.
    virtual void on_published(int id, const Receipt& receipt) = 0;
    virtual void on_message(std::string_view topic, std::string_view payload, std::string_view token) = 0;
  };

  /// Throws `std::invalid_argument` for options that cannot be used.
  Client(const MqttOptions& options, const std::string& name, Listener& listener);

  /// Blocks until there is a socket, which can take minutes, and does not call the listener. This and
  /// `exchange` return why the connection has ended, or else nothing.
  std::string connect();
  std::string exchange(bool readable);

  /// The packet's id is set before the listener can hear of it. Returns whether the library took it.
  bool publish(const Publication& publication, int& id);
  int subscribe(const std::string& filter);

  /// Says goodbye, and waits a little for the broker to read all that came before.
  void close();

  [[nodiscard]] int socket() const;
  [[nodiscard]] bool wants_to_write() const;

  /// Whether all that was published has left this machine.
  [[nodiscard]] bool is_idle() const;

 private:
  void set_callbacks();
  [[nodiscard]] std::string cause_of(int result) const;

  Address address_;
  Listener& listener_;
  std::string library_error_;
  std::string brokers_reason_;  ///< For disconnecting
  std::unique_ptr<mosquitto, void (*)(mosquitto*)> client_;
};

}  // namespace fusegrad::mqtt
