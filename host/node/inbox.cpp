#include "host/node/inbox.hpp"

#include <bit>
#include <functional>
#include <utility>

namespace fusegrad::host {

std::uint32_t Inbox::hash_of(const InfoView& message) const {
  const std::hash<std::string_view> hash;
  return ((31 * hash(message.sender) + hash(message.object)) * secret_) >> 32;
}

std::size_t Inbox::find(const InfoView& message, std::uint32_t hash) const {
  for (std::size_t next = hash;; ++next) {
    const std::size_t slot = next & (slots_.size() - 1);
    if (slots_[slot].place == kEmpty) return slot;
    if (slots_[slot].hash != hash) continue;
    const InfoView held = batch_[kept_[slots_[slot].place]];
    if (held.object == message.object && held.sender == message.sender) return slot;
  }
}

Inbox::Row Inbox::take_arrivals() {
  const std::size_t most = kept_.size() + earlier_.size() + batch_.size() - taken_;
  if (2 * most >= slots_.size()) {
    slots_.assign(std::bit_ceil(2 * most + 1), {});
    for (Row place = 0; place < kept_.size(); ++place)
      slots_[find(batch_[kept_[place]])] = {place, hash_of(batch_[kept_[place]])};
  }
  return std::exchange(taken_, batch_.size());
}

Inbox::Offer Inbox::offer(Row row, const InfoView& message) {
  const std::uint32_t hash = hash_of(message);
  Slot& slot = slots_[find(message, hash)];
  if (slot.place == kEmpty) {
    if (!quota_.exchange(message.sender, 0, pairs_in(message))) return Offer::no_room;
    slot = {static_cast<Row>(kept_.size()), hash};
    kept_.push_back(row);
    return Offer::new_pair;
  }
  const InfoView held = batch_[kept_[slot.place]];
  if (std::pair(message.epoch, message.counter) <= std::pair(held.epoch, held.counter))
    return Offer::known_pair;
  if (!quota_.exchange(held.sender, pairs_in(held), pairs_in(message))) return Offer::no_room;
  kept_[slot.place] = row;
  return Offer::known_pair;
}

std::span<const Inbox::Row> Inbox::start_over() {
  std::swap(earlier_, kept_);
  kept_.clear();
  slots_.assign(1, {});
  quota_.clear();
  return earlier_;
}

void Inbox::compact() {
  constexpr std::size_t kSlack = std::size_t{1} << 20;
  earlier_.clear();
  if (batch_.bytes() < 2 * bytes_after_compacting_ + kSlack) return;
  if (kept_.size() < batch_.size()) {
    for (Row& row : kept_) {
      spare_.add(batch_[row]);
      row = spare_.size() - 1;
    }
    std::swap(batch_, spare_);
    spare_.truncate(0);
    taken_ = batch_.size();
  }
  bytes_after_compacting_ = batch_.bytes();
}

void Inbox::clear() {
  start_over();
  earlier_.clear();
  batch_.truncate(0);
  taken_ = 0;
  bytes_after_compacting_ = 0;
}

}  // namespace fusegrad::host
