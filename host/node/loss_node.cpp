#include "fusegrad/loss_node.hpp"

#include <atomic>
#include <mutex>
#include <stdexcept>

#include "host/batch/group_batches.hpp"
#include "host/batch/numbering.hpp"
#include "host/node/answer.hpp"
#include "host/node/inbox.hpp"
#include "host/node/message_queue.hpp"
#include "host/node/neighbors.hpp"

namespace fusegrad {

struct LossNode::State {
  State(Id own_id, std::shared_ptr<Communicator> transport, LossNodeOptions chosen)
      : id(std::move(own_id)), communicator(std::move(transport)), options(std::move(chosen)) {}

  const Id id;
  const std::shared_ptr<Communicator> communicator;
  const LossNodeOptions options;
  std::atomic<ProcessingMode> mode = ProcessingMode::info;

  // Held for a whole step.
  std::mutex step_mutex;
  host::Inbox kept;
  std::size_t unknown_pairs = 0;
  host::GroupMemory memory;

  // Held briefly, and never while a cost function or the communicator runs.
  std::mutex mutex;
  host::Neighbors neighbors;
  host::MessageQueue others;
  LossNodeStats stats;

  void switch_mode();
  void receive();
  void keep(InfoMessage message);
  void answer_kept();
};

void LossNode::State::switch_mode() {
  const bool to_gradient = mode == ProcessingMode::info;
  mode = to_gradient ? ProcessingMode::gradient : ProcessingMode::info;
  const std::vector<Id> receivers = [this] {
    const std::scoped_lock lock(mutex);
    return neighbors.ids();
  }();
  for (const Id& receiver : receivers) {
    communicator->send_message(
        ControlMessage{.sender = id,
                       .receiver = receiver,
                       .object = Id(kNilUuid),
                       .command = to_gradient ? ControlCommand::fzb : ControlCommand::uui});
  }
}

void LossNode::State::receive() {
  std::vector<Message> arrivals = communicator->get_messages();
  const std::scoped_lock lock(mutex);
  // In gradient mode this step's messages go first: they set the order of the replies, and win ties.
  std::deque<InfoMessage> earlier;
  if (mode == ProcessingMode::gradient) {
    earlier = kept.take();
    unknown_pairs = 0;
  }
  for (Message& message : arrivals) {
    if (auto* info = std::get_if<InfoMessage>(&message)) {
      ++stats.info_messages;
      keep(std::move(*info));
    } else {
      stats.dropped_others += others.push(std::move(message), options.max_other_messages);
    }
  }
  for (InfoMessage& message : earlier) keep(std::move(message));
  stats.kept = kept.messages().size();
}

void LossNode::State::keep(InfoMessage message) {
  if (!neighbors.contains(message.sender) &&
      (mode == ProcessingMode::gradient || !kept.has_pair_of(message))) {
    if (mode == ProcessingMode::gradient || unknown_pairs == options.max_unknown_pairs) {
      ++stats.unknown_sender;
      return;
    }
    ++unknown_pairs;
  }
  if (!kept.offer(std::move(message))) ++stats.superseded;
}

void LossNode::State::answer_kept() {
  std::vector<host::Question> questions;
  {
    const std::scoped_lock lock(mutex);
    for (const InfoMessage& message : kept.messages()) {
      questions.push_back({.message = &message, .channels = neighbors.channels_of(message.sender)});
    }
  }
  memory.advance_to(options.clock());
  host::AnswerCounts counts = host::answer(id, questions, memory, options, *communicator);
  kept.take();

  const std::scoped_lock lock(mutex);
  stats.answered += std::exchange(stats.kept, 0);
  stats.remembered = memory.size();
  stats.gradients += counts.gradients;
  stats.rejections += counts.rejections;
  stats.batches += counts.batches;
  stats.failed_calls += counts.failed_calls;
  if (counts.failed_calls > 0) stats.last_failure = std::move(counts.last_failure);
}

LossNode::LossNode(Id id, std::shared_ptr<Communicator> communicator, const std::vector<Neighbor>& neighbors,
                   LossNodeOptions options)
    : state_(std::make_unique<State>(std::move(id), std::move(communicator), std::move(options))) {
  if (!state_->communicator) throw std::invalid_argument("a loss node needs a communicator");
  if (!state_->options.clock) throw std::invalid_argument("a loss node needs a clock");
  if (state_->options.period.count() <= 0)
    throw std::invalid_argument("a loss node's period must be positive");
  for (const Neighbor& neighbor : neighbors) {
    state_->neighbors.add(neighbor.id);
    for (const auto& [channel, cost] : neighbor.channels)
      state_->neighbors.set_channel(neighbor.id, channel, cost);
  }
}

LossNode::LossNode(LossNode&&) noexcept = default;
LossNode& LossNode::operator=(LossNode&&) noexcept = default;
LossNode::~LossNode() = default;

void LossNode::add_neighbor(const Id& neighbor, const Channel& channel, const ChannelCost& cost) {
  const std::scoped_lock lock(state_->mutex);
  state_->neighbors.set_channel(neighbor, channel, cost);
}

void LossNode::set_target(const Channel& channel, const std::shared_ptr<const TargetTable>& targets) {
  const std::scoped_lock lock(state_->mutex);
  state_->neighbors.set_targets(channel, targets);
}

void LossNode::step(bool switch_modes) {
  const std::scoped_lock lock(state_->step_mutex);
  if (switch_modes) state_->switch_mode();
  state_->receive();
  if (state_->mode == ProcessingMode::gradient) state_->answer_kept();
}

void LossNode::run(const std::stop_token& stop) {
  const LossNodeOptions& options = state_->options;
  auto last_switch = options.clock();
  while (!stop.stop_requested()) {
    // Timed from the last switch and not from a schedule, so a stall is not followed by a burst of switches.
    const auto now = options.clock();
    const bool due = now - last_switch >= options.period;
    if (due) last_switch = now;
    step(due);
    const auto left = options.period - (options.clock() - last_switch);
    if (left.count() > 0) state_->communicator->wait(left, stop);
  }
}

ProcessingMode LossNode::mode() const { return state_->mode; }

std::vector<Message> LossNode::take_other_messages() {
  const std::scoped_lock lock(state_->mutex);
  return state_->others.take();
}

std::vector<SenderAverage> LossNode::average_per_sender() const {
  host::Numbering senders;
  host::GroupBatches batches(Rule::average, {}, state_->options.precision);
  {
    const std::scoped_lock lock(state_->step_mutex);
    for (const InfoMessage& message : state_->kept.messages()) {
      batches.add(senders.number(message.sender), host::view_of(message.estimate));
    }
  }
  batches.fuse(state_->options.runtime);
  std::vector<SenderAverage> averages;
  for (Index sender = 0; sender < senders.size(); ++sender) {
    const auto [count, average] = batches.group(sender);
    if (count == 0) continue;
    averages.push_back({.sender = senders[sender], .count = count, .estimate = average.copy()});
  }
  return averages;
}

LossNodeStats LossNode::stats() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->stats;
}

}  // namespace fusegrad
