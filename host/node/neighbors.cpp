#include "host/node/neighbors.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <stdexcept>

namespace fusegrad::host {

namespace {

using SharedCost = std::shared_ptr<const ChannelCost>;

SharedCost cost_in(const Channels& channels, const Channel& channel) {
  const auto place = std::ranges::find(channels, channel, &Channels::value_type::first);
  return place != channels.end() ? place->second : nullptr;
}

void put(std::shared_ptr<const Channels>& list, const Channel& channel, const SharedCost& cost) {
  Channels channels = *list;
  auto place = std::ranges::find(channels, channel, &Channels::value_type::first);
  if (place == channels.end()) place = channels.emplace(place, channel, nullptr);
  place->second = cost;
  list = std::make_shared<const Channels>(std::move(channels));
}

void check(const Id& id, const Channel& channel, const ChannelCost& cost) {
  const auto refuse = [&](const char* cause) {
    throw std::invalid_argument("channel '" + channel.name + "' of neighbour '" + id + "' " + cause);
  };
  if (const auto* function = std::get_if<CostFunction>(&cost.cost); function != nullptr && !*function) {
    refuse("has an empty cost function");
  }
  if (channel.mode == Mode::probe && std::holds_alternative<std::monostate>(cost.cost)) {
    refuse("is a probe channel, so it needs a cost");
  }
  if (cost.targets && !std::holds_alternative<Cost>(cost.cost))
    refuse("has targets, which only a built-in cost or an expression uses");
  if (!std::isfinite(cost.weight)) refuse("needs a finite weight");
  if (cost.max_age.count() < 0) refuse("needs a max_age of 0 or more");
  if (cost.sensors != Sensors() && !cost.through && !std::holds_alternative<Cost>(cost.cost)) {
    refuse("has sensors, which only a built-in cost, an expression or a rule uses");
  }
  if (const auto* built_in = std::get_if<Cost>(&cost.cost); built_in != nullptr &&
                                                            built_in->info().of_group && cost.through &&
                                                            cost.through->rule != Rule::information) {
    refuse("has a cost that goes through information, and no other rule");
  }
  cost.sensors.check();
  if (cost.through) cost.through->check();
}

}  // namespace

void Neighbors::add(const Id& id) {
  if (id != kAnyNeighbor && channels_.try_emplace(id, for_anyone_).second) ids_.push_back(id);
}

void Neighbors::set_channel(const Id& id, const Channel& channel, const ChannelCost& cost) {
  check(id, channel, cost);
  add(id);
  const auto shared = std::make_shared<const ChannelCost>(cost);
  if (id != kAnyNeighbor) return put(channels_[id], channel, shared);
  for (auto& [neighbor, channels] : channels_) {
    if (cost_in(*channels, channel) == cost_in(*for_anyone_, channel)) put(channels, channel, shared);
  }
  put(for_anyone_, channel, shared);
}

void Neighbors::set_targets(const Channel& channel, const std::shared_ptr<const TargetTable>& targets) {
  std::map<SharedCost, SharedCost> replacements;  // Those who shared a cost still do.
  const auto retarget = [&](std::shared_ptr<const Channels>& channels) {
    const SharedCost old = cost_in(*channels, channel);
    if (!old || !std::holds_alternative<Cost>(old->cost)) return;
    if (!replacements.contains(old)) {
      const auto changed = std::make_shared<ChannelCost>(*old);
      changed->targets = targets;
      replacements[old] = changed;
    }
    put(channels, channel, replacements[old]);
  };
  retarget(for_anyone_);
  for (auto& [neighbor, channels] : channels_) retarget(channels);
  if (replacements.empty())
    throw std::invalid_argument("no neighbour has a built-in cost or an expression on channel '" +
                                channel.name + "' in that mode");
}

std::shared_ptr<const Channels> Neighbors::channels_of(const Id& id) const {
  const auto found = channels_.find(id);
  return found != channels_.end() ? found->second : nullptr;
}

}  // namespace fusegrad::host
