#pragma once

#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "fusegrad/loss_node.hpp"
#include "host/node/channel_terms.hpp"

namespace fusegrad::host {

/// What a channel computes, made ready.
struct ChannelSpec : ChannelCost {
  std::optional<Fusion> fusion;         ///< If it works on groups
  std::shared_ptr<ChannelTerms> terms;  ///< If it has steps, or associates
};

/// The rule that a channel works through, if it works on groups.
std::optional<Fusion> fusion_of(const ChannelCost& spec);

/// Throws `std::invalid_argument`, with a cause that follows the channel's name.
void check_channel(const Channel& channel, const ChannelCost& cost, int shards);

/// A neighbour's channels, in the order in which they were first added. Costs are shared rather than
/// copied, since a cost function may have state.
using Channels = std::vector<std::pair<Channel, std::shared_ptr<const ChannelSpec>>>;

class Neighbors {
 public:
  explicit Neighbors(const LossNodeOptions& options) : options_(options) {}

  /// With the channels of `kAnyNeighbor`, if it is new.
  void add(const Id& id);

  void set_channel(const Id& id, const Channel& channel, const ChannelCost& cost);

  void set_targets(const Channel& channel, const std::shared_ptr<const TargetTable>& targets);

  /// Null for a stranger. The list never changes, so a step can use it while the neighbour gets another.
  [[nodiscard]] std::shared_ptr<const Channels> channels_of(const Id& id) const;

  [[nodiscard]] bool contains(const Id& id) const { return channels_.contains(id); }

  [[nodiscard]] bool admits_anyone() const { return !for_anyone_->empty(); }

  /// In the order in which they were first added.
  [[nodiscard]] const std::vector<Id>& ids() const { return ids_; }

 private:
  const LossNodeOptions& options_;
  std::shared_ptr<ChannelTerms> latest_terms_;
  std::shared_ptr<const Channels> for_anyone_ = std::make_shared<const Channels>();
  std::vector<Id> ids_;
  std::unordered_map<Id, std::shared_ptr<const Channels>> channels_;
};

}  // namespace fusegrad::host
