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

  add(id);
  Channels channels = *channels_[id];
  auto place = std::ranges::find(channels, channel, &Channels::value_type::first);
  if (place == channels.end()) place = channels.emplace(place, channel, nullptr);
  place->second = std::make_shared<const ChannelCost>(cost);
  channels_[id] = std::make_shared<const Channels>(std::move(channels));
}

std::shared_ptr<const Channels> Neighbors::channels_of(const Id& id) const {
  const auto found = channels_.find(id);
  return found != channels_.end() ? found->second : nullptr;
}

}  // namespace fusegrad::host
