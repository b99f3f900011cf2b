#include "host/node/group_memory.hpp"

#include <algorithm>
#include <utility>

namespace fusegrad::host {

void GroupMemory::advance_to(Time now) {
  now_ = now;
  if (now - last_sweep_ < std::chrono::seconds(1)) return;
  last_sweep_ = now;
  for (auto& [key, senders] : groups_) {
    size_ -= std::erase_if(senders, [this](const auto& pair) {
      return expired(pair.second) && quota_.exchange(pair.first, pairs_in(pair.second.message), 0);
    });
  }
  std::erase_if(groups_, [](const auto& pair) { return pair.second.empty(); });
}

GroupMemory::Verdict GroupMemory::remember(const Channel& channel, const InfoMessage& message,
                                           std::chrono::nanoseconds max_age) {
  const auto group = groups_.try_emplace({channel, message.object}).first;
  const auto [place, is_new] = group->second.try_emplace(message.sender);
  Entry& entry = place->second;
  const bool fresh = is_new || expired(entry);
  const auto age =
      std::pair(message.epoch, message.counter) <=> std::pair(entry.message.epoch, entry.message.counter);
  if (!fresh && age < 0) return Verdict::superseded;
  if (fresh || age > 0) {
    if (!quota_.exchange(message.sender, is_new ? 0 : pairs_in(entry.message), pairs_in(message))) {
      if (is_new) group->second.erase(place);
      if (group->second.empty()) groups_.erase(group);
      return Verdict::no_room;
    }
    entry.message = message;
  }
  size_ += is_new ? 1 : 0;
  if (fresh) entry.order = next_order_++;
  entry.heard = now_;
  entry.max_age = max_age;
  return Verdict::remembered;
}

std::vector<const InfoMessage*> GroupMemory::members(const Channel& channel, const Id& object) const {
  std::vector<const Entry*> entries;
  for (const auto& [sender, entry] : groups_.at({channel, object})) {
    if (!expired(entry)) entries.push_back(&entry);
  }
  std::ranges::sort(entries, {}, &Entry::order);
  std::vector<const InfoMessage*> messages(entries.size());
  std::ranges::transform(entries, messages.begin(), [](const Entry* entry) { return &entry->message; });
  return messages;
}

}  // namespace fusegrad::host
