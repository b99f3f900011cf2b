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

/// Estimates are batched so many at a time, which stay in the cache from their message to their reply.
constexpr std::size_t kEstimatesAtOnce = 4096;

constexpr std::size_t kTasksAhead = 8;

/// Each estimate lies by itself on the heap, where the hardware cannot foresee it.
void prefetch(const Estimate& estimate) {
  __builtin_prefetch(estimate.mean.data());
  for (std::size_t k = 0; k < std::min<std::size_t>(estimate.cov.size(), 64); k += 8)
    __builtin_prefetch(&estimate.cov[k]);
}

/// Also remembers what the groups need.
std::vector<Task> list_tasks(std::span<const Question> questions, int max_dim, GroupMemory& memory,
                             AnswerCounts& counts) {
  using enum GroupMemory::Verdict;
  std::vector<Task> tasks;
  tasks.reserve(questions.size());
  for (const auto& [message, channels] : questions) {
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
    }
  }
  return tasks;
}

/// Batches those of the first tasks that have a `Cost` and no group. Returns how many tasks it has looked at.
std::size_t batch_singles(std::span<Task> tasks, GradientBatches& singles) {
  std::vector<GradientBatches::Ask> asks;
  std::size_t done = 0;
  for (std::size_t estimates = 0, number = 0; estimates < kEstimatesAtOnce && done < tasks.size();
       ++estimates) {
    const InfoMessage& message = tasks[done].message;
    prefetch(tasks[std::min(done + kTasksAhead, tasks.size() - 1)].message.estimate);
    for (asks.clear(); done < tasks.size() && &tasks[done].message == &message; ++done) {
      Task& task = tasks[done];
      const auto* cost = std::get_if<Cost>(&task.spec.cost);
      if (cost == nullptr || task.fusion || task.refusal != Status::ok) continue;
      asks.push_back(
          {*cost, task.spec.sensors, target_in(task.spec.targets.get(), message.sender, message.object)});
      task.number = number++;
    }
    singles.add(view_of(message.estimate), asks);
  }
  return done;
}

/// Returns whether all is still finite: a cost function or the weight may have spoilt it.
bool apply_weight(Gradient& gradient, const ChannelCost& spec) {
  if (spec.weight == 1 && std::holds_alternative<Cost>(spec.cost)) return true;
  bool finite = true;
  const auto weigh = [&](double& value) {
    value *= spec.weight;
    finite = finite && std::isfinite(value);
  };
  if (gradient.cost) weigh(*gradient.cost);
  std::ranges::for_each(gradient.grad_mean, weigh);
  std::ranges::for_each(gradient.grad_cov, weigh);
  return finite;
}

template <class Kind, class Content>
Kind reply_to(const Task& task, const Id& node, Content&& content) {
  const InfoMessage& asked = task.message;
  return {{node, asked.sender, asked.object, task.channel, asked.counter, asked.epoch},
          std::forward<Content>(content)};
}

}  // namespace

AnswerCounts answer(const Id& node, std::span<const Question> questions, GroupMemory& memory,
                    const LossNodeOptions& options, Communicator& communicator) {
  AnswerCounts counts;
  std::vector<Task> tasks = list_tasks(questions, options.max_dim, memory, counts);
  GroupAnswers groups(memory, options);
  for (Task& task : tasks) {
    if (task.fusion && task.refusal == Status::ok)
      task.number = groups.add(task.message, task.channel, task.spec, *task.fusion);
  }
  groups.run(counts);

  const auto outcome_for = [&](const Task& task, const GradientBatches& singles) -> Outcome {
    if (task.refusal != Status::ok) return task.refusal;
    if (task.fusion) return groups[task.number];
    const auto* function = std::get_if<CostFunction>(&task.spec.cost);
    if (function == nullptr) return outcome_of(singles[task.number]);
    return call(*function, task.message.estimate, task.message, task.channel, counts);
  };
  std::vector<Message> replies;
  replies.reserve(tasks.size());
  for (std::span<Task> rest = tasks; !rest.empty();) {
    GradientBatches singles;
    const std::span<const Task> some = rest.first(batch_singles(rest, singles));
    rest = rest.subspan(some.size());
    singles.run(options.runtime, options.precision);
    counts.batches += singles.batch_count();
    for (const Task& task : some) {
      Outcome outcome = outcome_for(task, singles);
      if (auto* gradient = std::get_if<Gradient>(&outcome);
          gradient != nullptr && !apply_weight(*gradient, task.spec))
        outcome = Status::not_finite;
      if (auto* gradient = std::get_if<Gradient>(&outcome)) {
        replies.emplace_back(reply_to<GradientMessage>(task, node, std::move(*gradient)));
        ++counts.gradients;
      } else if (const auto* reason = std::get_if<Status>(&outcome)) {
        replies.emplace_back(reply_to<RejectedMessage>(task, node, *reason));
        ++counts.rejections;
      }
    }
  }
  if (!replies.empty()) communicator.send_messages(std::move(replies));
  return counts;
}

}  // namespace fusegrad::host
