#include "host/node/answer.hpp"

#include <algorithm>
#include <cmath>
#include <exception>
#include <optional>
#include <utility>
#include <variant>

#include "host/batch/gradient_batches.hpp"

namespace fusegrad::host {
namespace {

/// A gradient, or the reason why there is none.
using Outcome = std::variant<Gradient, Status>;

Outcome outcome_of(const GradientView& result) {
  if (result.status != Status::ok) return result.status;
  return Gradient(result.cost, {result.grad_mean.begin(), result.grad_mean.end()},
                  {result.grad_cov.begin(), result.grad_cov.end()});
}

/// Empty if the function threw.
std::optional<Outcome> call(const CostFunction& function, const InfoMessage& message, const Channel& channel,
                            AnswerCounts& counts) {
  std::string cause = "an exception of an unknown type";
  try {
    return function(message.estimate);
  } catch (const std::exception& error) {
    cause = error.what();
  } catch (...) {  // NOLINT(bugprone-empty-catch): counted below.
  }
  ++counts.failed_calls;
  counts.last_failure = "channel '" + channel.name + "', sender '" + message.sender + "', object '" +
                        message.object + "': " + cause;
  return std::nullopt;
}

/// Applies the weight, and checks what a cost function or the weight may have spoilt.
Status finish(Gradient& gradient, double weight, std::size_t dim) {
  if (gradient.grad_mean.size() != dim ||
      (!gradient.grad_cov.empty() && gradient.grad_cov.size() != dim * dim)) {
    return Status::dimension_mismatch;
  }
  bool finite = true;
  const auto weigh = [&](double& value) {
    value *= weight;
    finite = finite && std::isfinite(value);
  };
  if (gradient.cost) weigh(*gradient.cost);
  std::ranges::for_each(gradient.grad_mean, weigh);
  std::ranges::for_each(gradient.grad_cov, weigh);
  return finite ? Status::ok : Status::not_finite;
}

Message reply_to(const InfoMessage& message, const Id& node, const Channel& channel, double weight,
                 Outcome outcome) {
  Reply reply{.sender = node,
              .receiver = message.sender,
              .object = message.object,
              .channel = channel,
              .counter = message.counter,
              .epoch = message.epoch};
  auto* gradient = std::get_if<Gradient>(&outcome);
  const Status status = gradient != nullptr ? finish(*gradient, weight, message.estimate.mean.size())
                                            : std::get<Status>(outcome);
  if (status != Status::ok) return RejectedMessage{std::move(reply), status};
  return GradientMessage{std::move(reply), std::get<Gradient>(std::move(outcome))};
}

GradientBatches evaluate_built_in_costs(std::span<const Question> questions, const LossNodeOptions& options) {
  GradientBatches batches;
  for (const auto& [message, channels] : questions) {
    for (const auto& [channel, spec] : *channels) {
      if (const auto* cost = std::get_if<Cost>(&spec->cost)) {
        batches.add(*cost, view_of(message->estimate), spec->targets.get(), message->sender, message->object);
      }
    }
  }
  batches.run(options.runtime, options.precision);
  return batches;
}

}  // namespace

AnswerCounts answer(const Id& node, std::span<const Question> questions, const LossNodeOptions& options,
                    Communicator& communicator) {
  const GradientBatches built_in = evaluate_built_in_costs(questions, options);
  std::size_t next_built_in = 0;
  AnswerCounts counts;
  counts.batches = built_in.batch_count();
  for (const auto& [message, channels] : questions) {
    for (const auto& [channel, spec] : *channels) {
      std::optional<Outcome> outcome;
      if (std::holds_alternative<Cost>(spec->cost)) {
        outcome = outcome_of(built_in[next_built_in++]);
      } else if (const auto* function = std::get_if<CostFunction>(&spec->cost)) {
        outcome = call(*function, *message, channel, counts);
      }
      if (!outcome) continue;
      Message reply = reply_to(*message, node, channel, spec->weight, std::move(*outcome));
      ++(std::holds_alternative<GradientMessage>(reply) ? counts.gradients : counts.rejections);
      communicator.send_message(std::move(reply));
    }
  }
  return counts;
}

}  // namespace fusegrad::host
