#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "fusegrad/loss_node.hpp"
#include "host/service/config.hpp"

namespace fusegrad::cli {

class UnlabelledTargets;

/// What messages are asked on one channel.
struct Question {
  using Senders = std::function<bool(const Id&)>;

  Channel channel;
  Cost cost;
  std::shared_ptr<const TargetTable> targets;  ///< May be null
  std::optional<Fusion> through;
  Sensors sensors;
  Senders asks = [](const Id&) { return true; };
  Senders joins = asks;                                   ///< Whose messages make up the groups
  std::shared_ptr<const UnlabelledTargets> unlabelled{};  ///< With --associate, in place of `targets`
};

/// Those that a node with this configuration would answer, in the file's order.
std::vector<Question> questions_in(const service::Config& config);

}  // namespace fusegrad::cli
