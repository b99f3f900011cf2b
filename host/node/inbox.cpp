#include "host/node/inbox.hpp"

#include <bit>
#include <utility>

#include "host/arrays/secret_hash.hpp"

namespace fusegrad::host {

std::uint32_t Inbox::hash_of(Index row, Keep keep) const {
  if (keep == Keep::every) return secret_hash(row);
  const std::uint64_t sender = batch_.sender[row];
  const std::uint32_t pair = secret_hash(sender << 32 | static_cast<std::uint32_t>(batch_.object[row]));
  if (keep == Keep::newest) return pair;
  return secret_hash(std::uint64_t{pair ^ secret_hash(batch_.epoch[row])} << 32 |
                     secret_hash(batch_.counter[row]));
}

std::size_t Inbox::find(Index row, Keep keep, std::uint32_t hash) const {
  for (std::size_t next = hash;; ++next) {
    const std::size_t slot = next & (slots_.size() - 1);
    if (slots_[slot].place < 0) return slot;
    if (slots_[slot].hash != hash || keep == Keep::every) continue;
    const Index held = kept_[slots_[slot].place];
    const auto same = [&](const auto& column) { return column[held] == column[row]; };
    if (same(batch_.object) && same(batch_.sender) &&
        (keep == Keep::newest || (same(batch_.counter) && same(batch_.epoch))))
      return slot;
  }
}

void Inbox::rehash(std::size_t size) {
  slots_.assign(size, {});
  for (Index place = 0; place < std::ssize(kept_); ++place) {
    const std::uint32_t hash = hash_of(kept_[place], keeps_[place]);
    slots_[find(kept_[place], keeps_[place], hash)] = {place, hash};
  }
}

Index Inbox::take_arrivals() {
  const std::size_t most = kept_.size() + earlier_.size() + batch_.size() - taken_;
  if (2 * most >= slots_.size()) rehash(std::bit_ceil(2 * most + 1));
  return std::exchange(taken_, static_cast<Index>(batch_.size()));
}

Inbox::Offer Inbox::offer(Index row, Keep keep) {
  const InfoView message = batch_[row];
  const std::uint32_t hash = hash_of(row, keep);
  Slot& slot = slots_[find(row, keep, hash)];
  if (slot.place < 0) {
    if (!quota_.exchange(message.sender, 0, pairs_in(message))) return Offer::no_room;
    slot = {static_cast<Index>(kept_.size()), hash};
    kept_.push_back(row);
    keeps_.push_back(keep);
    return Offer::new_pair;
  }
  const InfoView held = batch_[kept_[slot.place]];
  if (!message.is_newer_than(held)) return Offer::known_pair;
  if (!quota_.exchange(held.sender, pairs_in(held), pairs_in(message))) return Offer::no_room;
  kept_[slot.place] = row;
  return Offer::known_pair;
}

std::span<const Index> Inbox::start_over() {
  std::swap(earlier_, kept_);
  kept_.clear();
  keeps_.clear();
  slots_.assign(1, {});
  quota_.clear();
  return earlier_;
}

void Inbox::compact() {
  constexpr std::size_t kSlack = std::size_t{1} << 20;
  earlier_.clear();
  if (batch_.bytes() < 2 * bytes_after_compacting_ + kSlack) return;
  // The ids of a payload that was refused halfway stay numbered, though no row has them.
  if (kept_.size() < batch_.size() || std::cmp_greater(batch_.objects.size(), batch_.size())) {
    for (Index& row : kept_) {
      spare_.add(batch_[row]);
      row = static_cast<Index>(spare_.size() - 1);
    }
    std::swap(batch_, spare_);
    spare_.truncate(0);
    taken_ = static_cast<Index>(batch_.size());
    rehash(slots_.size());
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
