#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "fusegrad/messages.hpp"
#include "host/bounded/quota.hpp"

namespace fusegrad::host {

/// The newest message of each (sender, object), in the order in which the pairs first appeared.
class Inbox {
 public:
  enum class Offer : std::uint8_t { new_pair, known_pair, no_room };

  explicit Inbox(Quota quota) : quota_(std::move(quota)) {}

  [[nodiscard]] bool has_pair_of(const InfoMessage& message) const { return slots_[find(message)] != kEmpty; }

  /// For a known pair, this message or the one held before is gone; of two that are equally new, the first
  /// stays.
  Offer offer(InfoMessage&& message) {
    const std::size_t slot = find(message);
    if (slots_[slot] != kEmpty) {
      InfoMessage& held = messages_[slots_[slot]];
      if (std::pair(message.epoch, message.counter) <= std::pair(held.epoch, held.counter))
        return Offer::known_pair;
      if (!quota_.exchange(held.sender, pairs_in(held), pairs_in(message))) return Offer::no_room;
      held = std::move(message);
      return Offer::known_pair;
    }
    if (!quota_.exchange(message.sender, 0, pairs_in(message))) return Offer::no_room;
    slots_[slot] = static_cast<std::uint32_t>(messages_.size());
    messages_.push_back(std::move(message));
    if (2 * messages_.size() > slots_.size()) expect(messages_.size());
    return Offer::new_pair;
  }

  /// Makes room at once for so many more pairs.
  void expect(std::size_t more) {
    if (2 * (messages_.size() + more) <= slots_.size()) return;
    slots_.assign(std::bit_ceil(2 * (messages_.size() + more)), kEmpty);
    messages_.reserve(slots_.size() / 2);
    for (std::uint32_t position = 0; position < messages_.size(); ++position)
      slots_[find(messages_[position])] = position;
  }

  [[nodiscard]] std::span<const InfoMessage> messages() const { return messages_; }

  std::vector<InfoMessage> take() {
    slots_.assign(kFewestSlots, kEmpty);
    quota_.clear();
    return std::exchange(messages_, {});
  }

 private:
  static constexpr std::uint32_t kEmpty = -1;
  static constexpr std::size_t kFewestSlots = 1024;

  /// Open addressing, since a node for each pair makes `std::unordered_map` several times slower.
  [[nodiscard]] std::size_t find(const InfoMessage& message) const {
    const std::hash<Id> hash;
    for (std::size_t next = std::rotr((31 * hash(message.sender) + hash(message.object)) * secret_, 32);;
         ++next) {
      const std::size_t slot = next & (slots_.size() - 1);
      if (slots_[slot] == kEmpty) return slot;
      const InfoMessage& held = messages_[slots_[slot]];
      if (held.object == message.object && held.sender == message.sender) return slot;
    }
  }

  /// So that no sender can pick ids that fall into one slot.
  std::size_t secret_ = (std::size_t{std::random_device()()} << 32) | std::random_device()() | 1;
  Quota quota_;
  std::vector<InfoMessage> messages_;
  std::vector<std::uint32_t> slots_ = std::vector(kFewestSlots, kEmpty);  // Positions in `messages_`
};

}  // namespace fusegrad::host
