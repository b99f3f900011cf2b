#include "host/neighbor/registry.hpp"

#include <algorithm>
#include <stdexcept>

namespace fusegrad::host {
namespace {

const Reply& reply_in(const Message& message) {
  if (const auto* gradient = std::get_if<GradientMessage>(&message)) return *gradient;
  return std::get<RejectedMessage>(message);
}

std::uint64_t microseconds_since_1970() {
  return std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now().time_since_epoch())
      .count();
}

}  // namespace

Registry::Registry(Id id, const NeighborClientOptions& options)
    : id_(std::move(id)), options_(options), epoch_(options.epoch.value_or(microseconds_since_1970())) {
  for (int shard = 0; shard < options.shards; ++shard)
    shard_ids_.push_back(shard_id(options.node, shard, options.shards));
}

void Registry::add(const Id& object, Backward backward) {
  const auto [place, is_new] = entries_.try_emplace(object);
  if (!is_new) throw std::invalid_argument("'" + id_ + "' has a variable for '" + object + "' already");
  place->second.shard = shard_of(object, options_.shards);
  set_backward(place->second, std::move(backward));
  const auto is_own = [&](const Message& reply) { return reply_in(reply).object == object; };
  for (const Message& reply : held_) {
    if (is_own(reply)) receive(Message(reply));
  }
  std::erase_if(held_, is_own);
}

void Registry::remove(const Id& object) {
  set_pending(at(object), false);
  entries_.erase(object);
}

Registry::Entry& Registry::at(const Id& object) {
  const auto found = entries_.find(object);
  if (found == entries_.end())
    throw std::invalid_argument("'" + id_ + "' has no variable for '" + object + "'; add it first");
  return found->second;
}

void Registry::set_backward(Entry& entry, Backward backward) {
  const bool had_none = !entry.backward;
  entry.backward = backward ? std::make_shared<const Backward>(std::move(backward)) : nullptr;
  if (!had_none || !entry.backward) return;
  for (const GradientMessage& gradient : entry.gradients) due.emplace_back(entry.backward, gradient);
}

void Registry::set_pending(Entry& entry, bool pending) {
  pending_ += static_cast<int>(pending) - static_cast<int>(entry.pending);
  entry.pending = pending;
}

void Registry::supersede(Entry& entry, bool pending, Time now) {
  set_pending(entry, pending);
  if (entry.counter == 0) entry.answered.clear();
  entry.counter = ++last_counter_;
  if (entry.first_counter == 0) entry.first_counter = entry.counter;
  entry.resends = 0;
  entry.sent = now;
  entry.rejections.clear();
}

InfoMessage Registry::message_of(const Id& object, const Entry& entry) const {
  return {id_,    shard_ids_[entry.shard], object,          entry.estimate, entry.counter,
          epoch_, entry.stamp.time,        entry.stamp.pose};
}

int Registry::shard_named(const Id& id) const {
  const auto found = std::ranges::find(shard_ids_, id);
  return found != shard_ids_.end() ? static_cast<int>(found - shard_ids_.begin()) : -1;
}

bool Registry::takes_replies_from(const Id& sender) const {
  return shard_named(sender) >= 0 || std::ranges::count(options_.downstream, sender) > 0;
}

/// A variable that was never set has no newer state, so it takes any reply but one from an earlier life.
bool Registry::answers(const Reply& reply, const Entry& entry) const {
  if (entry.counter == 0) return reply.epoch == 0 || reply.epoch == epoch_;
  return reply.epoch == epoch_ && reply.counter >= entry.first_counter && reply.counter <= entry.counter;
}

/// Returns whether the reply is new. One that is older than all that are remembered counts as a repeat.
bool Registry::note_answer(const Reply& reply, Entry& entry) const {
  const std::size_t most = entry.counter == 0 ? options_.max_held + 1 : 16;
  auto own = std::ranges::find_if(entry.answered, [&](const Answered& earlier) {
    return earlier.sender == reply.sender && earlier.channel == reply.channel;
  });
  if (own == entry.answered.end()) {
    if (entry.answered.size() > options_.max_held) entry.answered.erase(entry.answered.begin());
    own = entry.answered.insert(entry.answered.end(), {reply.sender, reply.channel});
  }
  std::vector<std::uint64_t>& counters = own->counters;
  const auto place = std::ranges::lower_bound(counters, reply.counter);
  if ((place != counters.end() && *place == reply.counter) ||
      (counters.size() >= most && place == counters.begin()))
    return false;
  counters.insert(place, reply.counter);
  if (counters.size() > most) counters.erase(counters.begin());
  return true;
}

bool Registry::receive(Message&& reply) {
  const Reply& head = reply_in(reply);
  const auto found = entries_.find(head.object);
  if (found == entries_.end()) {
    held_.push_back(std::move(reply));
    if (held_.size() > options_.max_held) held_.pop_front();
    return false;
  }
  Entry& entry = found->second;
  if (!answers(head, entry) || !note_answer(head, entry)) return false;
  auto* gradient = std::get_if<GradientMessage>(&reply);
  const bool stale = entry.counter != 0 && head.counter != entry.counter;
  stale_replies_ += stale ? 1 : 0;
  if (stale && (gradient == nullptr || options_.stale == Stale::drop)) return false;
  if (!stale && head.sender == shard_ids_[entry.shard]) set_pending(entry, false);

  if (gradient != nullptr) {
    gradient->stale = stale;
    if (entry.backward) due.emplace_back(entry.backward, *gradient);
    entry.gradients.push_back(std::move(*gradient));
    if (entry.gradients.size() > options_.max_gradients) entry.gradients.erase(entry.gradients.begin());
  } else {
    entry.rejections[head.channel] = std::get<RejectedMessage>(reply).reason;
  }
  return true;
}

void Registry::resend(const std::map<int, Resend>& by_shard, Time time, Time now,
                      std::vector<Message>& outgoing) {
  if (pending_ == 0 || options_.max_resends <= 0) return;
  for (auto& [object, entry] : entries_) {
    if (!entry.pending) continue;
    const auto asked = by_shard.find(entry.shard);
    const bool is_asked = asked != by_shard.end() && entry.counter <= asked->second.up_to_counter &&
                          entry.sent <= asked->second.sent_before;
    if (is_asked && asked->second.starts_over) entry.resends = 0;
    if (entry.resends >= options_.max_resends || (entry.sent > time && !is_asked)) continue;
    ++entry.resends;
    entry.sent = now;
    outgoing.emplace_back(message_of(object, entry));
  }
}

}  // namespace fusegrad::host
