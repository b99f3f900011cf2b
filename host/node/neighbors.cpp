#include "host/node/neighbors.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace fusegrad::host {

void Neighbors::add(const Id& id) {
  if (channels_.try_emplace(id, std::make_shared<const Channels>()).second) ids_.push_back(id);
}

void Neighbors::set_channel(const Id& id, const Channel& channel, const ChannelCost& cost) {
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
    refuse("has targets, which only a built-in cost uses");
  if (!std::isfinite(cost.weight)) refuse("needs a finite weight");
  if (cost.max_age.count() < 0) refuse("needs a max_age of 0 or more");
  if (cost.sensors != Sensors() && !cost.through && !std::holds_alternative<Cost>(cost.cost)) {
    refuse("has sensors, which only a built-in cost or a rule uses");
  }
  if (const auto* built_in = std::get_if<Cost>(&cost.cost); built_in != nullptr &&
                                                            built_in->info().of_group && cost.through &&
                                                            cost.through->rule != Rule::information) {
    refuse("has a cost that goes through information, and no other rule");
  }
  cost.sensors.check();
  if (cost.through) cost.through->check();

  add(id);
  Channels channels = *channels_[id];
  auto place = std::ranges::find(channels, channel, &Channels::value_type::first);
  if (place == channels.end()) place = channels.emplace(place, channel, nullptr);
  place->second = std::make_shared<const ChannelCost>(cost);
  channels_[id] = std::make_shared<const Channels>(std::move(channels));
}

void Neighbors::set_targets(const Channel& channel, const std::shared_ptr<const TargetTable>& targets) {
  bool found = false;
  for (const Id& id : ids_) {
    const std::shared_ptr<const Channels> channels = channels_[id];
    const auto place = std::ranges::find(*channels, channel, &Channels::value_type::first);
    if (place == channels->end() || !std::holds_alternative<Cost>(place->second->cost)) continue;
    const auto changed = std::make_unique<ChannelCost>(*place->second);
    changed->targets = targets;
    set_channel(id, channel, *changed);
    found = true;
  }
  if (!found)
    throw std::invalid_argument("no neighbour has a built-in cost on channel '" + channel.name +
                                "' in that mode");
}

std::shared_ptr<const Channels> Neighbors::channels_of(const Id& id) const {
  const auto found = channels_.find(id);
  return found != channels_.end() ? found->second : nullptr;
}

}  // namespace fusegrad::host
