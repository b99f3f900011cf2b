#include "host/node/neighbors.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <stdexcept>

namespace fusegrad::host {

namespace {

using SharedCost = std::shared_ptr<const ChannelSpec>;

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

[[noreturn]] void refuse(const char* cause) { throw std::invalid_argument(cause); }

bool has_groups(const ChannelCost& cost) {
  return !std::holds_alternative<std::monostate>(cost.cost) && fusion_of(cost);
}

void check_preprocessing(const ChannelCost& cost, int shards) {
  const bool tracks = std::holds_alternative<Innovation>(cost.cost);
  if (tracks && (cost.through || cost.within || cost.every))
    refuse("tracks, so it takes no rule to go through, none within senders, and no period");
  const bool grouped = has_groups(cost) || tracks;
  if (cost.within && !grouped) refuse("fuses within each sender, so it needs a rule to go through");
  if (cost.every && (!cost.steps || cost.steps->motion.model.empty()))
    refuse("has a period to predict to, so it needs a motion");
  if (cost.every && (!std::isfinite(*cost.every) || *cost.every <= 0)) refuse("needs a period above 0");
  if ((cost.steps || cost.associate != 0) && !std::holds_alternative<Cost>(cost.cost) && !tracks)
    refuse("has steps or associates, which needs a built-in cost or an expression");
  if (cost.steps && !cost.steps->motion.model.empty() && !grouped)
    refuse("has a motion, so it needs a rule to go through, or the cost innovation");
  if ((cost.associate != 0 || cost.publish_fused) && !grouped)
    refuse("associates or publishes groups, so it needs a rule to go through");
  if (std::isnan(cost.associate) || cost.associate < 0 || cost.associate >= 1)
    refuse("needs a probability below 1 to associate by, such as 0.999");
  if (cost.associate > 0 && shards > 1)
    refuse("associates, which shards cannot: they divide the objects by ids that the senders do not share");
}

}  // namespace

Keep keep_of(const Channels& channels) {
  Keep most = Keep::newest;
  for (const auto& [channel, spec] : channels) most = std::max(most, spec->keep);
  return most;
}

void check_channel(const Channel& channel, const ChannelCost& cost, int shards) {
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
  if (cost.sensors != Sensors() && !cost.through && !std::holds_alternative<Cost>(cost.cost) &&
      !std::holds_alternative<Innovation>(cost.cost)) {
    refuse("has sensors, which only a built-in cost, an expression or a rule uses");
  }
  if (const auto* built_in = std::get_if<Cost>(&cost.cost); built_in != nullptr &&
                                                            built_in->info().of_group && cost.through &&
                                                            cost.through->rule != Rule::information) {
    refuse("has a cost that goes through information, and no other rule");
  }
  check_preprocessing(cost, shards);
}

void Neighbors::add(const Id& id) {
  if (id != kAnyNeighbor && channels_.try_emplace(id, for_anyone_).second) ids_.push_back(id);
}

void Neighbors::give_tracker(const Channel& channel, const std::shared_ptr<ChannelSpec>& spec) {
  const TrackerOptions options = tracker_options(*spec);
  const SavedSettings settings = save_settings(options);
  for (auto& [tracker, users] : trackers_)
    std::erase_if(users, std::mem_fn(&std::weak_ptr<const ChannelSpec>::expired));
  std::erase_if(trackers_, [](const auto& entry) { return entry.second.empty(); });
  auto found = std::ranges::find_if(trackers_, [&](const auto& entry) {
    return entry.first->channel == channel && entry.first->settings == settings;
  });
  if (found == trackers_.end())
    found =
        trackers_.insert(found, {std::make_shared<ChannelTracker>(channel, options, options_.runtime), {}});
  found->second.push_back(spec);
  spec->tracker = found->first;
  spec->keep = Keep::every;
}

std::vector<std::shared_ptr<ChannelTracker>> Neighbors::trackers() const {
  std::vector<std::shared_ptr<ChannelTracker>> used;
  for (const auto& [tracker, users] : trackers_) {
    if (!std::ranges::all_of(users, &std::weak_ptr<const ChannelSpec>::expired)) used.push_back(tracker);
  }
  return used;
}

SharedCost Neighbors::spec_of(const Channel& channel, const ChannelCost& cost) {
  const auto spec = std::make_shared<ChannelSpec>(ChannelSpec{cost, has_groups(cost)});
  if (std::holds_alternative<Innovation>(cost.cost)) give_tracker(channel, spec);
  const auto* built_in = std::get_if<Cost>(&cost.cost);
  if (built_in == nullptr && !spec->has_groups) return spec;
  const auto targets = cost.associate > 0 ? cost.targets : nullptr;
  const Key key(built_in != nullptr ? std::optional(*built_in) : std::nullopt, fusion_of(cost), cost.sensors,
                cost.steps.get(), cost.associate, targets.get(), cost.publish_fused, cost.within, cost.every,
                spec->has_groups ? Channel() : channel);
  spec->pipeline = pipelines_[key].lock();
  if (spec->pipeline) return spec;

  Job job{cost};
  if (built_in == nullptr) job.cost = std::monostate();
  job.targets = targets;
  job.precision = options_.precision;
  job.is_live = true;
  std::erase_if(pipelines_, [](const auto& entry) { return entry.second.expired(); });
  pipelines_[key] = spec->pipeline = std::make_shared<Pipeline>(std::move(job));
  return spec;
}

void Neighbors::set_channel(const Id& id, const Channel& channel, const ChannelCost& cost) {
  cost.sensors.check();
  if (cost.through) cost.through->check();
  try {
    check_channel(channel, cost, options_.shards);
  } catch (const std::invalid_argument& fault) {
    throw std::invalid_argument("channel '" + channel.name + "' of neighbour '" + id + "' " + fault.what());
  }
  const SharedCost shared = spec_of(channel, cost);
  add(id);
  if (id != kAnyNeighbor) return put(channels_[id], channel, shared);
  for (auto& [neighbor, channels] : channels_) {
    if (cost_in(*channels, channel) == cost_in(*for_anyone_, channel)) put(channels, channel, shared);
  }
  put(for_anyone_, channel, shared);
}

void Neighbors::set_targets(const Channel& channel, const std::shared_ptr<const TargetTable>& targets) {
  std::map<SharedCost, SharedCost> replacements;  // Neighbours who shared a cost still do.
  const auto retarget = [&](std::shared_ptr<const Channels>& channels) {
    const SharedCost old = cost_in(*channels, channel);
    if (!old || !std::holds_alternative<Cost>(old->cost)) return;
    if (!replacements.contains(old)) {
      ChannelCost changed = static_cast<const ChannelCost&>(*old);
      changed.targets = targets;
      replacements[old] = spec_of(channel, changed);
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
