#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "fusegrad/loss_node.hpp"
#include "host/node/group_replies.hpp"
#include "host/node/state_file.hpp"

namespace fusegrad::host {

/// Turns estimates into replies. It keeps its arrays from one step to the next.
class Answerer {
 public:
  Answerer(const Id& node, const LossNodeOptions& options)
      : options_(options), memory_(options.max_pairs, options.max_pairs_per_sender), replies_(node) {}

  /// Gives a reply for each of the rows and each of its sender's channels that has a cost, in that order.
  /// `channels` has the list of each sender, by its number in the batch.
  const ReplyBatch& answer(const MessageBatch& messages, std::span<const Index> rows,
                           std::span<const std::shared_ptr<const Channels>> channels,
                           const StateFile::Trackers& trackers, GroupMemory::Time now, LossNodeStats& counts);

  /// Reads the state file, if there is one to keep and that has not been done.
  void restore(const StateFile::Trackers& trackers, GroupMemory::Time now);

  [[nodiscard]] std::size_t remembered() const { return memory_.size(); }

 private:
  /// One estimate on one channel.
  struct Request {
    Index row;
    Status refusal;  ///< Not ok if it is rejected unseen
    const Channel* channel;
    const ChannelSpec* spec;
    /// The request's member in `results`, its reply among the groups', or its row in the tracker's results
    std::size_t number = 0;
    const ResultBatch* results = nullptr;  ///< For a `Cost` with no groups
  };

  void list_requests(const MessageBatch& messages, std::span<const Index> rows,
                     std::span<const std::shared_ptr<const Channels>> channels, LossNodeStats& counts);
  void enlist(const MessageBatch& messages, Request& request);
  void run_groups(GroupReplies& groups, LossNodeStats& counts);
  void run_alone(const MessageBatch& messages, std::span<Request> requests, LossNodeStats& counts);
  void reply_to(const InfoView& message, const Request& request, const GroupReplies& groups,
                LossNodeStats& counts);
  bool weigh(ReplyView& reply, double weight);

  const LossNodeOptions& options_;
  GroupMemory memory_;
  std::optional<StateFile> state_file_;
  /// For the channels that associate large scenes
  std::map<std::pair<Channel, const Pipeline*>, SceneIndex> indexes_;
  ReplyBatch replies_;
  std::vector<Request> requests_;
  std::vector<GroupMemory::Place> places_;
  std::map<Pipeline*, ResultBatch> alone_;  ///< The latest results of the pipelines that have no groups
  Estimate estimate_;
  std::vector<double> weighed_;
};

}  // namespace fusegrad::host
