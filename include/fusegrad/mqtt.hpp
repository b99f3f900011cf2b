/// A transport over an MQTT 5 broker. Link `fusegrad::mqtt`.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "fusegrad/communicator.hpp"
#include "fusegrad/context.hpp"

namespace fusegrad {

enum class WireFormat : std::uint8_t { json, frames };

struct MqttOptions {
  /// `mqtt://HOST[:PORT]`, or `mqtts://…` for TLS.
  std::string broker = "mqtt://127.0.0.1:1883";
  std::string user{};
  std::string password{};
  /// For TLS: the authority that signed the broker's certificate, if the system does not know it; and a
  /// certificate and key of one's own, if the broker asks for them.
  std::string ca_file{};
  std::string cert_file{};
  std::string key_file{};
  /// For a party that has not been heard from. Any other gets what it last sent.
  WireFormat format = WireFormat::frames;
  /// The payloads that may wait for `get_messages`; later ones are dropped. Sending waits while the
  /// broker has yet to take as much as the first.
  std::size_t max_waiting_bytes = std::size_t{256} << 20;
  std::size_t max_waiting_bytes_per_sender = std::size_t{32} << 20;
  /// Hears of connections and faults, mostly on the network's thread.
  LogSink log{};
  /// For a broker that has a limit and does not state it. 0 leaves it to be found out.
  std::size_t max_payload = 0;
  /// How long the broker retains an announcement, so that a node that has died is not believed. 0 is for
  /// ever.
  std::chrono::seconds mode_lifetime{0};
  /// Whether to look for another party with this id that has this set too, and to log it as an error.
  bool expect_sole_owner = false;
  /// Without TLS, anyone on the way can read the password. So it goes only to this machine, unless this is
  /// set.
  bool allow_cleartext_password = false;
};

struct MqttStats {
  bool connected = false;
  std::uint64_t connections = 0;
  std::uint64_t unreadable = 0;  ///< Items that were no message, and payloads under a refused id
  std::uint64_t dropped = 0;     ///< Payloads that came and found no room, or were too long
  std::uint64_t unsent = 0;   ///< Messages lost for want of a connection or room, or of a way to write them
  std::uint64_t refused = 0;  ///< Payloads that the broker would not take
  std::uint64_t twins = 0;    ///< Times that another party was heard to use this id
  /// What the broker says that it has dropped for all its clients. Only under `expect_sole_owner`.
  std::uint64_t dropped_by_broker = 0;
};

/// Receives on `fusegrad/<id>/+` and sends to `fusegrad/<receiver>/<id>`, so that the broker's access list
/// vouches for each sender. It reconnects by itself. What is sent meanwhile is lost, which a `NeighborClient`
/// makes good by sending again. Announcements of a mode are retained, for late joiners, and wait
/// while replies do.
class MqttCommunicator final : public Communicator {
 public:
  static constexpr std::size_t kLongestPayload = std::size_t{16} << 20;

  /// Throws `std::invalid_argument` unless a topic can carry it: 1 to 255 bytes of UTF-8, with no `/`, `+`,
  /// `#` or control character. So does sending to such an id.
  static void check_id(const Id& id);

  /// Waits a few seconds at most for the first attempt to connect, and goes on trying if that fails.
  explicit MqttCommunicator(const Id& id, MqttOptions options = {});

  /// Gives the broker a few seconds to take what was sent.
  ~MqttCommunicator() override;

  /// Takes one large payload, or some small ones. `wait` returns at once if there is more.
  std::vector<Message> get_messages() override;
  void send_message(Message message) override;
  void send_messages(std::vector<Message> messages) override;
  void get_batch(MessageBatch& batch) override;
  void send_batch(const ReplyBatch& replies) override;
  void wait(std::chrono::nanoseconds timeout, std::stop_token stop) override;
  /// Rises with each new connection, and when a receiver is back that the broker had said was not there.
  std::uint64_t recoveries(const Id& receiver) override;

  [[nodiscard]] MqttStats stats() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fusegrad
