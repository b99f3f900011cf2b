#pragma once

#include <deque>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "fusegrad/neighbor_client.hpp"

namespace fusegrad::host {

/// A neighbour's variables, and the rules by which replies change them. It sends nothing, and has no lock.
class Registry {
 public:
  using Time = std::chrono::steady_clock::time_point;

  /// The latest counters that one party has answered on one channel.
  struct Answered {
    Id sender;
    Channel channel;
    std::vector<std::uint64_t> counters{};  ///< Sorted
  };

  struct Entry {
    Estimate estimate;
    Stamp stamp;
    std::uint64_t counter = 0;  ///< 0 until it is first set
    std::uint64_t first_counter =
        0;  ///< Replies to earlier ones are about an estimate that no longer counts.
    bool pending = false;
    bool waiting_for_data = true;
    int shard = 0;
    int resends = 0;
    Time sent;
    std::vector<Answered> answered;
    std::vector<GradientMessage> gradients;
    std::map<Channel, Status> rejections;
    std::shared_ptr<const Backward> backward;
  };

  Registry(Id id, const NeighborClientOptions& options);

  void add(const Id& object, Backward backward);
  void remove(const Id& object);
  Entry& at(const Id& object);
  void set_backward(Entry& entry, Backward backward);

  /// Starts a new state, so that replies to the last one are stale.
  void supersede(Entry& entry, bool pending, Time now);

  [[nodiscard]] InfoMessage message_of(const Id& object, const Entry& entry) const;

  /// The shard that has this id, or −1.
  [[nodiscard]] int shard_named(const Id& id) const;
  [[nodiscard]] bool takes_replies_from(const Id& sender) const;

  /// Applies, holds or ignores a gradient or a rejection. Returns whether it was applied.
  bool receive(Message&& reply);

  /// Which of a shard's unanswered estimates are to be sent again.
  struct Resend {
    std::uint64_t up_to_counter;
    Time sent_before = Time::max();
    bool starts_over = false;  ///< Whether the earlier tries are forgiven, since nobody heard them
  };

  /// Adds the estimates that are due again: those sent before `time`, and those that `by_shard` asks for.
  void resend(const std::map<int, Resend>& by_shard, Time time, Time now, std::vector<Message>& outgoing);

  [[nodiscard]] const std::vector<Id>& shard_ids() const { return shard_ids_; }
  [[nodiscard]] std::uint64_t stale_replies() const { return stale_replies_; }

  [[nodiscard]] std::uint64_t last_counter() const { return last_counter_; }

  [[nodiscard]] std::size_t pending() const { return pending_; }

  /// Backward functions that have yet to be called.
  std::deque<std::pair<std::shared_ptr<const Backward>, GradientMessage>> due;

 private:
  [[nodiscard]] bool answers(const Reply& reply, const Entry& entry) const;
  bool note_answer(const Reply& reply, Entry& entry) const;
  void set_pending(Entry& entry, bool pending);

  Id id_;
  const NeighborClientOptions& options_;
  std::vector<Id> shard_ids_;
  std::uint64_t epoch_;
  // All variables share the counter, so one that is added again never starts over.
  std::uint64_t last_counter_ = 0;
  std::size_t pending_ = 0;
  std::uint64_t stale_replies_ = 0;
  std::unordered_map<Id, Entry> entries_;
  std::deque<Message> held_;
};

}  // namespace fusegrad::host
