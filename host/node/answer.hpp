#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "fusegrad/loss_node.hpp"
#include "host/node/neighbors.hpp"

namespace fusegrad::host {

/// An estimate, and the channels on which its sender is to be answered.
struct Question {
  const InfoMessage* message;
  std::shared_ptr<const Channels> channels;
};

/// The part of `LossNodeStats` that one round of answers adds to.
struct AnswerCounts {
  std::uint64_t gradients = 0;
  std::uint64_t rejections = 0;
  std::uint64_t batches = 0;
  std::uint64_t failed_calls = 0;
  std::string last_failure;
};

/// Sends a reply for each question and each channel that has a cost, in that order.
AnswerCounts answer(const Id& node, std::span<const Question> questions, const LossNodeOptions& options,
                    Communicator& communicator);

}  // namespace fusegrad::host
