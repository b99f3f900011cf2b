#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "fusegrad/messages.hpp"
#include "host/bounded/quota.hpp"

namespace fusegrad::host {

/// Each neighbour's newest estimate of each object, on each channel that works on groups, so that senders who
/// are out of step still meet.
class GroupMemory {
 public:
  using Time = std::chrono::steady_clock::time_point;

  explicit GroupMemory(Quota quota) : quota_(std::move(quota)) {}

  /// Must come first in a step. What has expired is invisible at once, and freed about once a second.
  void advance_to(Time now);

  enum class Verdict : std::uint8_t { remembered, superseded, no_room };

  /// Changes nothing if a newer message is remembered. An equally new one renews the first for another
  /// `max_age`.
  Verdict remember(const Channel& channel, const InfoMessage& message, std::chrono::nanoseconds max_age);

  /// In the order in which their senders were first heard.
  [[nodiscard]] std::vector<const InfoMessage*> members(const Channel& channel, const Id& object) const;

  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  struct Entry {
    InfoMessage message;
    std::uint64_t order = 0;
    Time heard;
    std::chrono::nanoseconds max_age{};
  };

  [[nodiscard]] bool expired(const Entry& entry) const { return now_ - entry.heard > entry.max_age; }

  std::map<std::tuple<Channel, Id>, std::map<Id, Entry>, std::less<>> groups_;
  Quota quota_;
  Time now_;
  Time last_sweep_;
  std::uint64_t next_order_ = 0;
  std::size_t size_ = 0;
};

}  // namespace fusegrad::host
