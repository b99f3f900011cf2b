#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <utility>
#include <vector>

#include "fusegrad/batches.hpp"
#include "fusegrad/messages.hpp"

namespace fusegrad {

/// One party's end of a transport. Implement it to put a loss node on your own middleware.
class Communicator {
 public:
  virtual ~Communicator() = default;

  /// Takes what has arrived, oldest first, without waiting.
  virtual std::vector<Message> get_messages() = 0;

  virtual void send_message(Message message) = 0;

  /// In this order. Override it if your transport gains from batches; one estimate's replies are neighbours
  /// in it, and should travel together.
  virtual void send_messages(std::vector<Message> messages) {
    for (Message& message : messages) send_message(std::move(message));
  }

  /// A node calls only these two for estimates and replies, and by default they call those above. Override
  /// them to spare each message its allocations. The first adds what has arrived to what the batch holds.
  virtual void get_batch(MessageBatch& batch);
  virtual void send_batch(const ReplyBatch& replies);

  /// Returns when a message is there to take, the time is up, or a stop is requested. It may return early.
  virtual void wait(std::chrono::nanoseconds timeout, std::stop_token stop) = 0;

  /// Counts the times that the way to `receiver` has come back, after messages may have been lost on it. A
  /// `NeighborClient` asks at each poll, and sends its unanswered estimates again when the count rises.
  virtual std::uint64_t recoveries(const Id& /*receiver*/) { return 0; }
};

/// Carries messages between the threads of one process. Everything here is thread-safe.
///
///     fusegrad::InProcessNetwork network;
///     const auto robot = network.connect("robot1");
///     robot->send_message(fusegrad::InfoMessage{.sender = "robot1", .receiver = "loss", ...});
class InProcessNetwork {
 public:
  /// A mailbox that holds `mailbox_capacity` messages loses its oldest to each new one, so a party that
  /// never reads cannot exhaust the memory.
  explicit InProcessNetwork(std::size_t mailbox_capacity = std::size_t{1} << 20);

  /// The communicator that receives what is sent to `id`, including what was sent before this call. It
  /// may outlive the network.
  [[nodiscard]] std::shared_ptr<Communicator> connect(const Id& id) const;

  /// How many messages full mailboxes have lost.
  [[nodiscard]] std::uint64_t dropped() const;

 private:
  class Mailboxes;
  class Endpoint;
  std::shared_ptr<Mailboxes> mailboxes_;
};

}  // namespace fusegrad
