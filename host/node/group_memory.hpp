#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "fusegrad/loss_node.hpp"
#include "host/bounded/quota.hpp"

namespace fusegrad::host {

/// Each neighbour's newest estimate of each object, or all of them, on each channel that works on groups, so
/// that senders who are out of step still meet.
class GroupMemory {
 public:
  using Time = std::chrono::steady_clock::time_point;

  struct Entry {
    InfoMessage message;
    std::uint64_t order = 0;  ///< In which the entries were first heard
    Time heard;
    std::chrono::nanoseconds max_age{};
    Keep keep = Keep::newest;
    mutable std::shared_ptr<const Entry* const> handle;  ///< For those who must know when it is gone
    mutable bool crowds = false;  ///< Association last set it aside, since its sender crowded the scene.
  };

  using Group = std::map<Id, Entry, std::less<>>;    ///< By sender or, with `Keep::all`, by message
  using Objects = std::map<Id, Group, std::less<>>;  ///< One channel's groups

  GroupMemory(std::size_t max_pairs, std::size_t max_pairs_per_sender)
      : quota_(max_pairs, max_pairs_per_sender) {}

  /// Must come first in a step. What has expired is invisible at once, and freed about once a second.
  void advance_to(Time now);

  /// Where a message is, until the next step.
  struct Place {
    const Objects* objects = nullptr;
    const Group* group = nullptr;
    const Entry* entry = nullptr;  ///< Null if there was no room, or a newer message is remembered
    bool superseded = false;
  };

  /// An equally new message renews the first for another `max_age`.
  Place remember(const Channel& channel, const InfoView& message, Keep keep, std::chrono::nanoseconds max_age,
                 std::chrono::nanoseconds age = {});

  /// Adds the members that have not expired.
  void append_members(const Group& group, std::vector<const Entry*>& members) const;

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] Time now() const { return now_; }
  [[nodiscard]] bool expired(const Entry& entry) const { return now_ - entry.heard > entry.max_age; }

  using Listing = std::map<Channel, std::vector<const Entry*>>;

  /// What has been remembered since `advance_to`, and in that order.
  [[nodiscard]] const Listing& arrivals() const { return arrivals_; }
  /// What has not expired, in the order in which it was first heard.
  [[nodiscard]] Listing everything() const;

 private:
  Listing arrivals_;
  std::map<Channel, Objects> channels_;
  Quota quota_;
  Time now_;
  Time last_sweep_;
  std::uint64_t next_order_ = 0;
  std::size_t size_ = 0;
};

}  // namespace fusegrad::host
