#include <exception>

#include "host/node/group_replies.hpp"

namespace fusegrad::host {

void fill(ReplyView& reply, const ResultView& result, bool with_time) {
  reply.status = result.status;
  if (result.status != Status::ok) return;
  reply.cost = result.cost;
  reply.grad_mean = result.estimate.mean;
  reply.grad_cov = result.estimate.cov;
  if (with_time) reply.grad_time = result.time;
}

bool fill(ReplyView& reply, const Outcome& outcome) {
  if (const auto* reason = std::get_if<Status>(&outcome)) reply.status = *reason;
  if (const auto* gradient = std::get_if<Gradient>(&outcome)) {
    reply.cost = gradient->cost;
    reply.grad_mean = gradient->grad_mean;
    reply.grad_cov = gradient->grad_cov;
  }
  return !std::holds_alternative<std::monostate>(outcome);
}

Outcome call(const CostFunction& function, const Estimate& estimate, const InfoView& message,
             const Channel& channel, LossNodeStats& counts) {
  std::string cause = "an exception of an unknown type";
  try {
    Gradient gradient = function(estimate);
    const std::size_t dim = estimate.mean.size();
    const bool fits = gradient.grad_mean.size() == dim &&
                      (gradient.grad_cov.empty() || gradient.grad_cov.size() == dim * dim);
    return fits ? Outcome(std::move(gradient)) : Status::dimension_mismatch;
  } catch (const std::exception& error) {
    cause = error.what();
  } catch (...) {  // NOLINT(bugprone-empty-catch): counted below.
  }
  ++counts.failed_calls;
  counts.last_failure = "channel '" + channel.name + "', sender '" + Id(message.sender) + "', object '" +
                        Id(message.object) + "': " + cause;
  return {};
}

}  // namespace fusegrad::host
