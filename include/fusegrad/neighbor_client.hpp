#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "fusegrad/communicator.hpp"
#include "fusegrad/context.hpp"
#include "fusegrad/messages.hpp"

namespace fusegrad {

/// What becomes of a gradient for an estimate that has since been replaced.
enum class Stale : std::uint8_t { deliver, drop };

struct NeighborClientOptions {
  Id node = "loss";
  int shards = 1;
  /// The epoch must be higher after each restart. By default it is the system time in microseconds; on a
  /// machine whose clock can start in the past, give a count of starts.
  std::optional<std::uint64_t> epoch{};
  /// Others whose gradients are taken too: those to whom this is an upstream neighbour.
  std::vector<Id> downstream{};

  /// An unanswered estimate is sent again in each info phase, and after this long without one, so many times.
  /// It is also sent again as soon as the node or the broker is back.
  std::chrono::nanoseconds resend_after = std::chrono::seconds(10);
  int max_resends = 10;

  // Each of these loses its oldest beyond its length.
  std::size_t max_gradients = 100;          ///< A variable's gradients that have not been taken
  std::size_t max_held = 10'000;            ///< Replies about objects that are not registered yet
  std::size_t max_other_messages = 10'000;  ///< As `take_other_messages` gives

  Clock clock = std::chrono::steady_clock::now;
  Stale stale = Stale::deliver;
};

/// Takes a gradient on, to the neighbour's own parameters or to its upstream neighbours.
using Backward = std::function<void(const GradientMessage&)>;

using GradientsByChannel = std::map<Channel, std::vector<GradientMessage>>;

/// When estimates were made, and where their sender's platform was. See `InfoMessage`.
struct Stamp {
  std::optional<double> time{};
  Estimate pose{};
};

/// A copy of what a client knows about one object.
struct Variable {
  Estimate estimate;
  std::uint64_t counter = 0;
  bool pending = false;  ///< Published, and not answered yet
  bool waiting_for_data = true;
  GradientsByChannel gradients{};
  std::map<Channel, Status> rejections{};  ///< Why channels have rejected the present estimate
};

/// The neighbour's side of the loop: publishes estimates, and collects the gradients that come back.
///
///     fusegrad::NeighborClient robot("robot1", communicator);
///     robot.add("door", [&](const fusegrad::GradientMessage& reply) { learn(reply.gradient); });
///     robot.set("door", {.mean = {1, 2}, .cov = {1, 0, 0, 1}});
///     robot.wait("door", std::chrono::seconds(10));
///
/// Each reply is applied once. A gradient for an estimate that has since been replaced is marked `stale`, and
/// does not end a `wait` for the newer one. Replies are taken, estimates are sent again and backward
/// functions run only inside `poll` and `wait`. Any thread may call any member, and so may a backward
/// function. An object that was never added throws `std::invalid_argument`.
class NeighborClient {
 public:
  /// While it lives, what this thread sets or updates is not published, so that a remote update does not
  /// echo.
  class SuppressNotifications {
   public:
    explicit SuppressNotifications(const NeighborClient& client);
    SuppressNotifications(const SuppressNotifications&) = delete;
    SuppressNotifications& operator=(const SuppressNotifications&) = delete;
    ~SuppressNotifications();

   private:
    const void* client_;
  };

  NeighborClient(Id id, std::shared_ptr<Communicator> communicator, NeighborClientOptions options = {});
  NeighborClient(NeighborClient&&) noexcept;
  NeighborClient& operator=(NeighborClient&&) noexcept;
  ~NeighborClient();

  /// Registers a variable that waits for data, and gives it the replies that were held for it. Throws
  /// `std::invalid_argument` if it exists.
  void add(const Id& object, Backward backward = {});
  void remove(const Id& object);

  /// If the variable had none, the gradients that it holds go to this one at the next `poll`.
  void set_backward(const Id& object, Backward backward);

  /// Publishes the estimate with the next counter, and marks its gradient pending.
  void set(const Id& object, Estimate estimate);

  /// Publishes several estimates in one batch, which is many times quicker through a broker.
  void set_many(std::vector<std::pair<Id, Estimate>> estimates);

  /// Like `set_many`, for estimates that were all made at one time and place.
  void set_many_at(const Stamp& stamp, std::vector<std::pair<Id, Estimate>> estimates);

  /// As `set`, but a field that is left empty keeps its value.
  void update(const Id& object, Estimate fields);

  /// Stops resending the object's estimate, and ignores replies to it, until it is set again.
  void mark_waiting_for_data(const Id& object);

  [[nodiscard]] Variable get(const Id& object) const;
  GradientsByChannel take_gradients(const Id& object);

  /// Takes what has arrived, without waiting. Returns how many replies it applied. If a backward function
  /// throws, the calls after it are made by the next `poll`.
  std::size_t poll();

  /// Polls until that variable's gradient, or every one, is not pending. Returns false if the time ran out.
  bool wait(const Id& object, std::chrono::nanoseconds timeout);
  bool wait_all(std::chrono::nanoseconds timeout);

  /// How many replies to replaced estimates have come, whether they were delivered or dropped.
  [[nodiscard]] std::uint64_t stale_replies() const;

  /// The last that the node announced, if it has.
  [[nodiscard]] std::optional<ProcessingMode> node_mode() const;

  /// Takes the messages that were neither replies nor the node's announcements, oldest first.
  std::vector<Message> take_other_messages();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fusegrad
