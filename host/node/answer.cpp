#include "host/node/answer.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <variant>

namespace fusegrad::host {
namespace {

/// On the CPU, estimates are batched so many numbers at a time, which stay in the cache from their message to
/// their reply.
constexpr std::size_t kNumbersAtOnce = 1 << 15;

}  // namespace

/// Also remembers what the groups need.
void Answerer::list_tasks(const MessageBatch& messages, std::span<const Question> questions,
                          AnswerCounts& counts) {
  tasks_.clear();
  places_.clear();
  for (const auto& [row, channels] : questions) {
    const InfoView message = messages[row];
    const bool too_large =
        std::cmp_greater(message.mean.size(), options_.max_dim) && view_of(message).well_formed();
    for (const auto& [channel, spec] : *channels) {
      if (std::holds_alternative<std::monostate>(spec->cost)) continue;
      Task task{row, too_large ? Status::dimension_mismatch : Status::ok, &channel, spec.get(),
                places_.size()};
      if (spec->fusion && !too_large) {
        const GroupMemory::Place& place =
            places_.emplace_back(memory_.remember(channel, message, spec->max_age));
        if (place.superseded) task.refusal = Status::superseded;
        if (place.entry == nullptr && !place.superseded) {
          ++counts.unremembered;
          continue;
        }
      }
      tasks_.push_back(task);
    }
  }
}

void Answerer::add_single(const InfoView& message, Task& task, std::size_t& plain_count) {
  const ChannelSpec& spec = *task.spec;
  const auto* cost = std::get_if<Cost>(&spec.cost);
  if (cost == nullptr || spec.fusion || task.refusal != Status::ok) return;
  const Target target = target_in(spec.targets.get(), sender_, object_);
  if (!spec.terms) {
    asks_.push_back({*cost, spec.sensors, target});
    task.number = plain_count++;
    return;
  }
  task.refusal = spec.terms->admit(message);
  if (task.refusal != Status::ok) return;
  task.number = with_steps_.try_emplace(spec.terms.get(), &spec.terms->steps())
                    .first->second.add(*cost, spec.sensors, view_of(message), target,
                                       spec.terms->circumstances(message));
}

/// Batches those of the first tasks that have a `Cost` and no group. Returns how many tasks it has looked at.
std::size_t Answerer::batch_singles(const MessageBatch& messages, std::span<Task> tasks,
                                    std::size_t most_numbers) {
  plain_.clear();
  with_steps_.clear();
  std::size_t done = 0;
  for (std::size_t numbers = 0, plain_count = 0; numbers < most_numbers && done < tasks.size();) {
    const std::uint32_t row = tasks[done].row;
    const InfoView message = messages[row];
    if (sender_ != message.sender) sender_ = message.sender;
    object_ = message.object;
    for (asks_.clear(); done < tasks.size() && tasks[done].row == row; ++done)
      add_single(message, tasks[done], plain_count);
    plain_.add(view_of(message), asks_);
    numbers += message.cov.size() + 4;
  }
  return done;
}

/// Returns whether all is still finite: a cost function or the weight may have spoilt it.
bool Answerer::weigh(ReplyView& reply, double weight) {
  bool finite = true;
  const auto weighed = [&](double value) {
    finite = finite && std::isfinite(value * weight);
    return value * weight;
  };
  weighed_.resize(reply.grad_mean.size() + reply.grad_cov.size());
  std::ranges::transform(reply.grad_cov,
                         std::ranges::transform(reply.grad_mean, weighed_.begin(), weighed).out, weighed);
  reply.grad_cov = std::span(weighed_).subspan(reply.grad_mean.size());
  reply.grad_mean = std::span(weighed_).first(reply.grad_mean.size());
  if (reply.cost) reply.cost = weighed(*reply.cost);
  if (reply.grad_time) reply.grad_time = weighed(*reply.grad_time);
  return finite;
}

void Answerer::reply_to(const InfoView& message, const Task& task, const GroupAnswers& groups,
                        AnswerCounts& counts) {
  const ChannelSpec& spec = *task.spec;
  const auto head = [&](Status status) {
    return ReplyView{message.sender,     message.object,     message.counter, message.epoch,
                     task.channel->name, task.channel->mode, status};
  };
  ReplyView reply = head(task.refusal);
  const auto* function = std::get_if<CostFunction>(&spec.cost);
  Outcome outcome;
  if (task.refusal != Status::ok) {
    ++counts.rejections;
    return replies_.add(reply);
  }
  if (spec.fusion) {
    if (!groups.fill(reply, task.number)) return;
  } else if (function != nullptr) {
    estimate_.mean.assign(message.mean.begin(), message.mean.end());
    estimate_.cov.assign(message.cov.begin(), message.cov.end());
    outcome = call(*function, estimate_, message, *task.channel, counts);
    if (!fill(reply, outcome)) return;
  } else {
    fill(reply, (spec.terms ? with_steps_.at(spec.terms.get()) : plain_)[task.number],
         spec.terms && spec.terms->steps().uses_time());
  }
  if (reply.status == Status::ok && (spec.weight != 1 || function != nullptr) && !weigh(reply, spec.weight))
    reply.status = Status::not_finite;
  ++(reply.status == Status::ok ? counts.gradients : counts.rejections);
  replies_.add(reply.status == Status::ok ? reply : head(reply.status));
}

const ReplyBatch& Answerer::answer(const MessageBatch& messages, std::span<const Question> questions,
                                   GroupMemory::Time now, AnswerCounts& counts) {
  memory_.advance_to(now);
  replies_.clear();
  list_tasks(messages, questions, counts);
  GroupAnswers groups(memory_, options_);
  for (Task& task : std::span(tasks_).first(places_.empty() ? 0 : tasks_.size())) {
    if (task.spec->fusion && task.refusal == Status::ok)
      task.number = groups.add(places_[task.number], *task.channel, *task.spec);
  }
  groups.run(counts);

  const Routes routes = options_.runtime.context().routes();
  const std::size_t most_numbers =
      routes.cost == "cuda" ? std::numeric_limits<std::size_t>::max() : kNumbersAtOnce;
  for (std::span<Task> rest = tasks_; !rest.empty();) {
    const std::span<const Task> some = rest.first(batch_singles(messages, rest, most_numbers));
    rest = rest.subspan(some.size());
    plain_.run(options_.runtime, options_.precision);
    counts.batches += plain_.batch_count();
    for (auto& [terms, singles] : with_steps_) {
      singles.run(options_.runtime, options_.precision);
      counts.batches += singles.batch_count();
    }
    for (const Task& task : some) reply_to(messages[task.row], task, groups, counts);
  }
  return replies_;
}

}  // namespace fusegrad::host
