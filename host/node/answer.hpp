#pragma once

#include <span>

#include "fusegrad/loss_node.hpp"
#include "host/node/group_memory.hpp"
#include "host/node/neighbors.hpp"
#include "host/node/outcome.hpp"

namespace fusegrad::host {

/// An estimate, and the channels on which its sender is to be answered.
struct Question {
  const InfoMessage* message;
  const Channels* channels;
};

/// Sends a reply for each question and each channel that has a cost, in that order.
AnswerCounts answer(const Id& node, std::span<const Question> questions, GroupMemory& memory,
                    const LossNodeOptions& options, Communicator& communicator);

}  // namespace fusegrad::host
