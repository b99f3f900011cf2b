#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "fusegrad/messages.hpp"

namespace fusegrad::host {

/// The newest message of each (sender, object), in the order in which the pairs first appeared.
class Inbox {
 public:
  Inbox() = default;
  Inbox(const Inbox&) = delete;
  Inbox& operator=(const Inbox&) = delete;
  ~Inbox() = default;

  [[nodiscard]] bool has_pair_of(const InfoMessage& message) const {
    return by_pair_.contains({message.sender, message.object});
  }

  /// Returns whether the pair is new. If not, this message or the one held before is gone; of two that
  /// are equally new, the first stays.
  bool offer(InfoMessage message) {
    const auto found = by_pair_.find({message.sender, message.object});
    if (found == by_pair_.end()) {
      InfoMessage& held = messages_.emplace_back(std::move(message));
      by_pair_.emplace(Pair(held.sender, held.object), &held);
      return true;
    }
    InfoMessage& held = *found->second;
    if (std::pair(message.epoch, message.counter) > std::pair(held.epoch, held.counter)) {
      held.estimate = std::move(message.estimate);
      held.epoch = message.epoch;
      held.counter = message.counter;
    }
    return false;
  }

  [[nodiscard]] const std::deque<InfoMessage>& messages() const { return messages_; }

  std::deque<InfoMessage> take() {
    by_pair_ = {};
    return std::exchange(messages_, {});
  }

 private:
  using Pair = std::pair<std::string_view, std::string_view>;

  struct PairHash {
    std::size_t operator()(const Pair& pair) const {
      const std::hash<std::string_view> hash;
      return 31 * hash(pair.first) + hash(pair.second);
    }
  };

  std::deque<InfoMessage> messages_;  // Never moves its elements, which the map points into.
  std::unordered_map<Pair, InfoMessage*, PairHash> by_pair_;
};

}  // namespace fusegrad::host
