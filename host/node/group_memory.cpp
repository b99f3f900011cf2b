#include "host/node/group_memory.hpp"

#include <algorithm>
#include <utility>

namespace fusegrad::host {
namespace {

template <class Map>
auto find_or_add(Map& map, std::string_view key) {
  const auto found = map.lower_bound(key);
  if (found != map.end() && found->first == key) return std::pair(found, false);
  return std::pair(map.emplace_hint(found, key, typename Map::mapped_type()), true);
}

}  // namespace

void GroupMemory::advance_to(Time now) {
  now_ = now;
  arrivals_.clear();
  if (now - last_sweep_ < std::chrono::seconds(1)) return;
  last_sweep_ = now;
  for (auto& [channel, objects] : channels_) {
    for (auto& [object, senders] : objects) {
      size_ -= std::erase_if(senders, [this](const auto& pair) {
        return expired(pair.second) &&
               quota_.exchange(pair.second.message.sender, pairs_in(InfoView::of(pair.second.message)), 0);
      });
    }
    std::erase_if(objects, [](const auto& pair) { return pair.second.empty(); });
  }
}

GroupMemory::Place GroupMemory::remember(const Channel& channel, const InfoView& message, Keep keep,
                                         std::chrono::nanoseconds max_age, std::chrono::nanoseconds age) {
  Objects& objects = channels_[channel];
  const auto group = find_or_add(objects, message.object).first;
  const Id own_key = keep != Keep::newest ? (Id(message.sender) += '\0') + std::to_string(message.epoch) +
                                                ' ' + std::to_string(message.counter)
                                          : Id();
  const auto [place, is_new] = find_or_add(group->second, own_key.empty() ? message.sender : own_key);
  Entry& entry = place->second;
  const bool fresh = is_new || expired(entry);
  const InfoView held = InfoView::of(entry.message);
  const bool is_newer = fresh || message.is_newer_than(held);
  if (!is_newer && held.is_newer_than(message)) return {.superseded = true};
  if (is_newer) {
    if (!quota_.exchange(message.sender, is_new ? 0 : pairs_in(held), pairs_in(message))) {
      if (is_new) group->second.erase(place);
      if (group->second.empty()) objects.erase(group);
      return {};
    }
    message.copy_to(entry.message);
  }
  size_ += is_new ? 1 : 0;
  if (fresh) entry.order = next_order_++;
  entry.heard = now_ - age;
  entry.max_age = max_age;
  entry.keep = keep;
  arrivals_[channel].push_back(&entry);
  return {&objects, &group->second, &entry};
}

GroupMemory::Listing GroupMemory::everything() const {
  Listing listing;
  for (const auto& [channel, objects] : channels_) {
    for (const auto& [object, group] : objects) append_members(group, listing[channel]);
    std::ranges::sort(listing[channel], {}, &Entry::order);
  }
  return listing;
}

void GroupMemory::append_members(const Group& group, std::vector<const Entry*>& members) const {
  for (const auto& [sender, entry] : group) {
    if (!expired(entry)) members.push_back(&entry);
  }
}

}  // namespace fusegrad::host
