#pragma once

#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "fusegrad/loss_node.hpp"

namespace fusegrad::host {

/// A neighbour's channels, in the order in which they were first added. Costs are shared rather than
/// copied, since a cost function may have state.
using Channels = std::vector<std::pair<Channel, std::shared_ptr<const ChannelCost>>>;

class Neighbors {
 public:
  /// With no channels yet, if it is new.
  void add(const Id& id);

  void set_channel(const Id& id, const Channel& channel, const ChannelCost& cost);

  void set_targets(const Channel& channel, const std::shared_ptr<const TargetTable>& targets);

  /// Null for a stranger. The list never changes, so a step can use it while the neighbour gets another.
  [[nodiscard]] std::shared_ptr<const Channels> channels_of(const Id& id) const;

  [[nodiscard]] bool contains(const Id& id) const { return channels_.contains(id); }

  /// In the order in which they were first added.
  [[nodiscard]] const std::vector<Id>& ids() const { return ids_; }

 private:
  std::vector<Id> ids_;
  std::unordered_map<Id, std::shared_ptr<const Channels>> channels_;
};

}  // namespace fusegrad::host
