#include "host/node/outcome.hpp"

#include <exception>

namespace fusegrad::host {

Outcome outcome_of(const GradientView& result) {
  if (result.status != Status::ok) return result.status;
  return Gradient(result.cost, {result.grad_mean.begin(), result.grad_mean.end()},
                  {result.grad_cov.begin(), result.grad_cov.end()});
}

Outcome call(const CostFunction& function, const Estimate& estimate, const InfoMessage& message,
             const Channel& channel, AnswerCounts& counts) {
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
  counts.last_failure = "channel '" + channel.name + "', sender '" + message.sender + "', object '" +
                        message.object + "': " + cause;
  return {};
}

}  // namespace fusegrad::host
