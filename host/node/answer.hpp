#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "fusegrad/loss_node.hpp"
#include "host/batch/gradient_batches.hpp"
#include "host/node/group_answers.hpp"

namespace fusegrad::host {

/// An estimate, by its row, and the channels on which its sender is to be answered.
struct Question {
  std::uint32_t row;
  const Channels* channels;
};

/// Turns estimates into replies. It keeps its arrays from one step to the next.
class Answerer {
 public:
  Answerer(const Id& node, const LossNodeOptions& options)
      : options_(options), memory_(options.max_pairs, options.max_pairs_per_sender), replies_(node) {}

  /// There is one for each question and each channel that has a cost, in that order.
  const ReplyBatch& answer(const MessageBatch& messages, std::span<const Question> questions,
                           GroupMemory::Time now, AnswerCounts& counts);

  [[nodiscard]] std::size_t remembered() const { return memory_.size(); }

 private:
  /// One estimate on one channel.
  struct Task {
    std::uint32_t row;
    Status refusal;  ///< Not ok if it is rejected unseen
    const Channel* channel;
    const ChannelSpec* spec;
    std::size_t number = 0;  ///< Of its result, among the singles or the groups
  };

  void list_tasks(const MessageBatch& messages, std::span<const Question> questions, AnswerCounts& counts);
  std::size_t batch_singles(const MessageBatch& messages, std::span<Task> tasks, std::size_t most_numbers);
  void add_single(const InfoView& message, Task& task, std::size_t& plain_count);
  void reply_to(const InfoView& message, const Task& task, const GroupAnswers& groups, AnswerCounts& counts);
  bool weigh(ReplyView& reply, double weight);

  const LossNodeOptions& options_;
  GroupMemory memory_;
  ReplyBatch replies_;
  std::vector<Task> tasks_;
  std::vector<GroupMemory::Place> places_;
  GradientBatches plain_;
  std::map<const ChannelTerms*, GradientBatches> with_steps_;
  std::vector<GradientBatches::Ask> asks_;
  Id sender_;  // These two are the present message's, for the tables of targets.
  Id object_;
  Estimate estimate_;
  std::vector<double> weighed_;
};

}  // namespace fusegrad::host
