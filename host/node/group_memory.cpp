#include "host/node/group_memory.hpp"

#include <algorithm>
#include <utility>

namespace fusegrad::host {

void GroupMemory::advance_to(Time now) {
  now_ = now;
  if (now - last_sweep_ < std::chrono::seconds(1)) return;
  last_sweep_ = now;
  for (auto& [key, senders] : groups_)
    size_ -= std::erase_if(senders, [this](const auto& pair) { return expired(pair.second); });
  std::erase_if(groups_, [](const auto& pair) { return pair.second.empty(); });
}

bool GroupMemory::remember(const Channel& channel, const InfoMessage& message,
                           std::chrono::nanoseconds max_age) {
  const auto [place, is_new] = groups_[{channel, message.object}].try_emplace(message.sender);
  Entry& entry = place->second;
  size_ += is_new ? 1 : 0;
  if (is_new || expired(entry)) entry = {.message = message, .order = next_order_++, .heard = now_};
  const auto age =
      std::pair(message.epoch, message.counter) <=> std::pair(entry.message.epoch, entry.message.counter);
  if (age < 0) return false;
  if (age > 0) entry.message = message;
  entry.heard = now_;
  entry.max_age = max_age;
  return true;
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
