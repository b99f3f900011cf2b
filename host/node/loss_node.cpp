#include "fusegrad/loss_node.hpp"

#include <atomic>
#include <mutex>
#include <stdexcept>

#include "host/batch/group_batches.hpp"
#include "host/batch/numbering.hpp"
#include "host/bounded/message_queue.hpp"
#include "host/node/answer.hpp"
#include "host/node/inbox.hpp"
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
  host::Inbox kept{{options.max_pairs, options.max_pairs_per_sender}};
  std::size_t unknown_pairs = 0;
  host::GroupMemory memory{{options.max_pairs, options.max_pairs_per_sender}};

  // Held briefly, and never while a cost function or the communicator runs.
  std::mutex mutex;
  host::Neighbors neighbors;
  host::MessageQueue others;
  LossNodeStats stats;

  [[nodiscard]] auto now() const { return options.clock ? options.clock() : options.runtime.context().now(); }

  std::vector<Id> neighbor_ids();
  void announce_mode(const std::vector<Id>& receivers) const;
  std::vector<Id> receive();
  void keep(InfoMessage&& message, std::vector<Id>& newcomers);
  void answer_kept();
};

std::vector<Id> LossNode::State::neighbor_ids() {
  const std::scoped_lock lock(mutex);
  return neighbors.ids();
}

void LossNode::State::announce_mode(const std::vector<Id>& receivers) const {
  const ControlCommand command = mode == ProcessingMode::gradient ? ControlCommand::fzb : ControlCommand::uui;
  for (const Id& receiver : receivers) {
    communicator->send_message(
        ControlMessage{.sender = id, .receiver = receiver, .object = Id(kNilUuid), .command = command});
  }
}

/// Returns the senders that have just become neighbours.
std::vector<Id> LossNode::State::receive() {
  std::vector<Message> arrivals = communicator->get_messages();
  const std::scoped_lock lock(mutex);
  // In gradient mode this step's messages go first: they set the order of the replies, and win ties.
  std::vector<InfoMessage> earlier;
  if (mode == ProcessingMode::gradient) {
    earlier = kept.take();
    unknown_pairs = 0;
  }
  kept.expect(std::min(arrivals.size() + earlier.size(), options.max_pairs));
  std::vector<Id> newcomers;
  for (Message& message : arrivals) {
    if (auto* info = std::get_if<InfoMessage>(&message)) {
      ++stats.info_messages;
      keep(std::move(*info), newcomers);
    } else {
      stats.dropped_others += others.push(std::move(message), options.max_other_messages);
    }
  }
  for (InfoMessage& message : earlier) keep(std::move(message), newcomers);
  stats.kept = kept.messages().size();
  return newcomers;
}

void LossNode::State::keep(InfoMessage&& message, std::vector<Id>& newcomers) {
  if (shard_of(message.object, options.shards) != options.shard) {
    ++stats.misrouted;
    return;
  }
  if (!neighbors.contains(message.sender)) {
    const bool gradient_mode = mode == ProcessingMode::gradient;
    if (neighbors.admits_anyone() && neighbors.ids().size() < options.max_neighbors &&
        message.sender != kAnyNeighbor) {
      neighbors.add(newcomers.emplace_back(message.sender));
    } else if (gradient_mode || !kept.has_pair_of(message)) {
      if (gradient_mode || unknown_pairs + host::pairs_in(message) > options.max_unknown_pairs) {
        ++stats.unknown_sender;
        return;
      }
      unknown_pairs += host::pairs_in(message);
    }
  }
  const host::Inbox::Offer offer = kept.offer(std::move(message));
  if (offer == host::Inbox::Offer::known_pair) ++stats.superseded;
  if (offer == host::Inbox::Offer::no_room) ++stats.over_limit;
}

void LossNode::State::answer_kept() {
  std::vector<host::Question> questions;
  questions.reserve(kept.messages().size());
  std::vector<std::shared_ptr<const host::Channels>> lists;  // Which the questions point to
  {
    const std::scoped_lock lock(mutex);
    for (const InfoMessage& message : kept.messages()) {
      if (questions.empty() || questions.back().message->sender != message.sender)
        lists.push_back(neighbors.channels_of(message.sender));
      questions.push_back({.message = &message, .channels = lists.back().get()});
    }
  }
  memory.advance_to(now());
  const host::AnswerCounts counts = host::answer(id, questions, memory, options, *communicator);
  kept.take();
  if (counts.failed_calls > 0)
    options.runtime.context().log(LogLevel::warning, "a cost function failed: " + counts.last_failure);

  const std::scoped_lock lock(mutex);
  stats.answered += std::exchange(stats.kept, 0);
  stats.remembered = memory.size();
  stats.unremembered += counts.unremembered;
  stats.gradients += counts.gradients;
  stats.rejections += counts.rejections;
  stats.batches += counts.batches;
  stats.failed_calls += counts.failed_calls;
  if (counts.failed_calls > 0) stats.last_failure = counts.last_failure;
}

LossNode::LossNode(Id id, std::shared_ptr<Communicator> communicator, const std::vector<Neighbor>& neighbors,
                   LossNodeOptions options)
    : state_(std::make_unique<State>(std::move(id), std::move(communicator), std::move(options))) {
  if (!state_->communicator) throw std::invalid_argument("a loss node needs a communicator");
  if (state_->options.shard < 0 || state_->options.shard >= state_->options.shards) {
    throw std::invalid_argument("a loss node's shard must be from 0 to one less than its shards");
  }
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
  if (switch_modes) {
    state_->mode = state_->mode == ProcessingMode::info ? ProcessingMode::gradient : ProcessingMode::info;
    state_->announce_mode(state_->neighbor_ids());
  }
  state_->announce_mode(state_->receive());
  if (state_->mode == ProcessingMode::gradient) state_->answer_kept();
}

void LossNode::run(const std::stop_token& stop) {
  const std::chrono::nanoseconds period = state_->options.period;
  state_->options.runtime.context().run_node(state_->id, stop, [&](const std::stop_token& either_stop) {
    auto last_switch = state_->now();
    while (!either_stop.stop_requested()) {
      // Timed from the last switch and not from a schedule, so a stall is not followed by a burst of
      // switches.
      const auto now = state_->now();
      const bool due = now - last_switch >= period;
      if (due) last_switch = now;
      step(due);
      const auto left = period - (state_->now() - last_switch);
      if (left.count() > 0) state_->communicator->wait(left, either_stop);
    }
  });
}

void LossNode::announce_mode(const std::optional<Id>& receiver) {
  const std::scoped_lock lock(state_->step_mutex);  // So that no later mode is announced first.
  state_->announce_mode(receiver ? std::vector{*receiver} : state_->neighbor_ids());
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
    const auto [count, average, time] = batches.group(sender);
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
