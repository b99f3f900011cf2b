#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "fusegrad/loss_node.hpp"
#include "host/node/channel_tracker.hpp"
#include "host/pipeline/pipeline.hpp"

namespace fusegrad::host {

/// What a channel computes, made ready.
struct ChannelSpec : ChannelCost {
  bool has_groups = false;
  /// Null for no cost, and for a cost function with no groups. Only the thread that steps the node may use
  /// it.
  std::shared_ptr<Pipeline> pipeline{};
  std::shared_ptr<ChannelTracker> tracker{};  ///< For `Innovation`
};

/// Throws `std::invalid_argument`, with a cause that follows the channel's name.
void check_channel(const Channel& channel, const ChannelCost& cost, int shards);

/// A neighbour's channels, in the order in which they were first added. Costs are shared rather than
/// copied, since a cost function may have state.
using Channels = std::vector<std::pair<Channel, std::shared_ptr<const ChannelSpec>>>;

/// Returns the most that any of the channels wants.
Keep keep_of(const Channels& channels);

class Neighbors {
 public:
  explicit Neighbors(const LossNodeOptions& options) : options_(options) {}

  /// With the channels of `kAnyNeighbor`, if it is new.
  void add(const Id& id);

  void set_channel(const Id& id, const Channel& channel, const ChannelCost& cost);

  void set_targets(const Channel& channel, const std::shared_ptr<const TargetTable>& targets);

  /// Null for a stranger. The list never changes, so a step can use it while the neighbour gets another.
  [[nodiscard]] std::shared_ptr<const Channels> channels_of(const Id& id) const;

  [[nodiscard]] bool admits_anyone() const { return !for_anyone_->empty(); }

  /// In the order in which they were first added.
  [[nodiscard]] const std::vector<Id>& ids() const { return ids_; }

  /// Returns the trackers that some channel has, in the order in which they were made.
  [[nodiscard]] std::vector<std::shared_ptr<ChannelTracker>> trackers() const;

 private:
  /// Neighbours who have a channel with equal settings share its tracks.
  void give_tracker(const Channel& channel, const std::shared_ptr<ChannelSpec>& spec);

  /// The settings that decide a pipeline. Targets are among them only under association. The channel is
  /// among them only with no groups, so that a message is in each call once and the calls can run together.
  using Key = std::tuple<std::optional<Cost>, std::optional<Fusion>, Sensors, const ChannelSteps*, double,
                         const TargetTable*, bool, std::optional<Rule>, std::optional<double>, Channel>;

  /// Channels with equal settings get one pipeline, and so share their calls to the engine.
  std::shared_ptr<const ChannelSpec> spec_of(const Channel& channel, const ChannelCost& cost);

  const LossNodeOptions& options_;
  std::map<Key, std::weak_ptr<Pipeline>> pipelines_;
  /// Each with the channels' specs that use it
  std::vector<std::pair<std::shared_ptr<ChannelTracker>, std::vector<std::weak_ptr<const ChannelSpec>>>>
      trackers_;
  std::shared_ptr<const Channels> for_anyone_ = std::make_shared<const Channels>();
  std::vector<Id> ids_;
  std::unordered_map<Id, std::shared_ptr<const Channels>> channels_;
};

}  // namespace fusegrad::host
