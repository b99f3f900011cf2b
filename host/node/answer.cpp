#include "host/node/answer.hpp"

#include <algorithm>
#include <cmath>
#include <utility>
#include <variant>

#include "host/batch/gradient_batches.hpp"
#include "host/node/group_answers.hpp"

namespace fusegrad::host {
namespace {

/// One estimate on one channel.
struct Task {
  const InfoMessage& message;
  const Channel& channel;
  const ChannelCost& spec;
  std::optional<Fusion> fusion;
  Status refusal;          ///< Not ok if it is rejected unseen
  std::size_t number = 0;  ///< Of its result, among the batches or the groups
};

/// Also remembers what the groups need, and batches what needs no group.
std::vector<Task> list_tasks(std::span<const Question> questions, int max_dim, GroupMemory& memory,
                             GradientBatches& singles, AnswerCounts& counts) {
  using enum GroupMemory::Verdict;
  std::vector<Task> tasks;
  tasks.reserve(questions.size());
  std::vector<GradientBatches::Ask> asks;
  std::size_t next_single = 0;
  for (const auto& [message, channels] : questions) {
    asks.clear();
    for (const auto& [channel, spec] : *channels) {
      if (std::holds_alternative<std::monostate>(spec->cost)) continue;
      if (std::cmp_greater(message->estimate.mean.size(), max_dim) &&
          view_of(message->estimate).well_formed()) {
        tasks.push_back({*message, channel, *spec, std::nullopt, Status::dimension_mismatch});
        continue;
      }
      const auto fusion = fusion_of(*spec);
      const auto verdict = fusion ? memory.remember(channel, *message, spec->max_age) : remembered;
      if (verdict == no_room) {
        ++counts.unremembered;
        continue;
      }
      tasks.push_back(
          {*message, channel, *spec, fusion, verdict == superseded ? Status::superseded : Status::ok});
      if (const auto* cost = std::get_if<Cost>(&spec->cost); cost != nullptr && !fusion) {
        asks.push_back(
            {*cost, spec->sensors, target_in(spec->targets.get(), message->sender, message->object)});
        tasks.back().number = next_single++;
      }
    }
    singles.add(view_of(message->estimate), asks);
  }
  return tasks;
}

/// Returns whether all is still finite: a cost function or the weight may have spoilt it.
bool apply_weight(Gradient& gradient, double weight) {
  bool finite = true;
  const auto weigh = [&](double& value) {
    value *= weight;
    finite = finite && std::isfinite(value);
  };
  if (gradient.cost) weigh(*gradient.cost);
  std::ranges::for_each(gradient.grad_mean, weigh);
  std::ranges::for_each(gradient.grad_cov, weigh);
  return finite;
}

Message reply_to(const Task& task, const Id& node, Outcome outcome) {
  Reply reply{.sender = node,
              .receiver = task.message.sender,
              .object = task.message.object,
              .channel = task.channel,
              .counter = task.message.counter,
              .epoch = task.message.epoch};
  auto* gradient = std::get_if<Gradient>(&outcome);
  if (gradient == nullptr) return RejectedMessage{std::move(reply), std::get<Status>(outcome)};
  if (!apply_weight(*gradient, task.spec.weight))
    return RejectedMessage{std::move(reply), Status::not_finite};
  return GradientMessage{std::move(reply), std::move(*gradient)};
}

}  // namespace

AnswerCounts answer(const Id& node, std::span<const Question> questions, GroupMemory& memory,
                    const LossNodeOptions& options, Communicator& communicator) {
  AnswerCounts counts;
  GradientBatches singles;
  std::vector<Task> tasks = list_tasks(questions, options.max_dim, memory, singles, counts);
  GroupAnswers groups(memory, options);
  for (Task& task : tasks) {
    if (task.fusion && task.refusal == Status::ok)
      task.number = groups.add(task.message, task.channel, task.spec, *task.fusion);
  }
  singles.run(options.runtime, options.precision);
  counts.batches = singles.batch_count();
  groups.run(counts);

  const auto outcome_for = [&](const Task& task) -> Outcome {
    if (task.refusal != Status::ok) return task.refusal;
    if (task.fusion) return groups[task.number];
    const auto* function = std::get_if<CostFunction>(&task.spec.cost);
    if (function == nullptr) return outcome_of(singles[task.number]);
    return call(*function, task.message.estimate, task.message, task.channel, counts);
  };
  std::vector<Message> replies;
  replies.reserve(tasks.size());
  for (const Task& task : tasks) {
    Outcome outcome = outcome_for(task);
    if (std::holds_alternative<std::monostate>(outcome)) continue;
    replies.push_back(reply_to(task, node, std::move(outcome)));
    ++(std::holds_alternative<GradientMessage>(replies.back()) ? counts.gradients : counts.rejections);
  }
  if (!replies.empty()) communicator.send_messages(std::move(replies));
  return counts;
}

}  // namespace fusegrad::host
