#include "fusegrad/loss_node.hpp"

#include <atomic>
#include <mutex>
#include <stdexcept>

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
  std::atomic<ProcessingMode> mode = options.switch_modes ? ProcessingMode::info : ProcessingMode::gradient;

  // Held for a whole step.
  std::mutex step_mutex;
  host::Inbox inbox{options.max_pairs, options.max_pairs_per_sender};
  std::size_t unknown_pairs = 0;
  host::Answerer answerer{id, options};
  /// The channels of each sender in the inbox, by its number there. Null until they are looked up.
  std::vector<std::shared_ptr<const host::Channels>> channels;

  // Held briefly, and never while a cost function or the communicator runs.
  std::mutex mutex;
  host::Neighbors neighbors{options};
  host::MessageQueue others;
  LossNodeStats stats;

  [[nodiscard]] auto now() const { return options.clock ? options.clock() : options.runtime.context().now(); }

  std::vector<Id> neighbor_ids();
  void announce_mode(const std::vector<Id>& receivers) const;
  std::vector<Id> receive();
  const host::Channels* channels_of(Index sender, std::vector<Id>& newcomers);
  void keep(Index row, std::vector<Id>& newcomers);
  void answer_kept();
  host::StateFile::Trackers trackers();
  void count_what_is_held(const host::StateFile::Trackers& held);
  void restore();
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
  inbox.compact();  // A step that failed has left its rows.
  MessageBatch& batch = inbox.batch();
  communicator->get_batch(batch);
  const std::scoped_lock lock(mutex);
  for (Message& message : batch.others)
    stats.dropped_others += others.push(std::move(message), options.max_other_messages);
  batch.others.clear();
  // In gradient mode this step's messages go first: they set the order of the replies, and win ties.
  std::span<const Index> earlier;
  if (mode == ProcessingMode::gradient) {
    earlier = inbox.start_over();
    unknown_pairs = 0;
  }
  std::vector<Id> newcomers;
  channels.assign(batch.senders.size(), nullptr);
  for (Index row = inbox.take_arrivals(); std::cmp_less(row, batch.size()); ++row) {
    ++stats.info_messages;
    keep(row, newcomers);
  }
  for (const Index row : earlier) keep(row, newcomers);
  if (mode == ProcessingMode::info) inbox.compact();
  stats.kept = inbox.kept().size();
  return newcomers;
}

/// Returns null for a stranger, who becomes a neighbour if anyone may.
const host::Channels* LossNode::State::channels_of(Index sender, std::vector<Id>& newcomers) {
  if (channels[sender]) return channels[sender].get();
  const Id name(inbox.batch().senders[sender]);
  if (!neighbors.channels_of(name) && neighbors.admits_anyone() &&
      neighbors.ids().size() < options.max_neighbors && name != kAnyNeighbor)
    neighbors.add(newcomers.emplace_back(name));
  return (channels[sender] = neighbors.channels_of(name)).get();
}

void LossNode::State::keep(Index row, std::vector<Id>& newcomers) {
  const MessageBatch& batch = inbox.batch();
  if (options.shards > 1 && shard_of(batch.objects[batch.object[row]], options.shards) != options.shard) {
    ++stats.misrouted;
    return;
  }
  const bool gradient_mode = mode == ProcessingMode::gradient;
  const host::Channels* own = channels_of(batch.sender[row], newcomers);
  if (own == nullptr && (gradient_mode || !inbox.has_pair_of(row))) {
    const InfoView message = batch[row];
    if (gradient_mode || unknown_pairs + host::pairs_in(message) > options.max_unknown_pairs) {
      ++stats.unknown_sender;
      return;
    }
    unknown_pairs += host::pairs_in(message);
  }
  const host::Inbox::Offer offer = inbox.offer(row, own != nullptr ? host::keep_of(*own) : Keep::newest);
  if (offer == host::Inbox::Offer::known_pair) ++stats.superseded;
  if (offer == host::Inbox::Offer::no_room) ++stats.over_limit;
}

/// While `channels` holds a step's lists, these include every tracker in them.
host::StateFile::Trackers LossNode::State::trackers() {
  const std::scoped_lock lock(mutex);
  return neighbors.trackers();
}

void LossNode::State::count_what_is_held(const host::StateFile::Trackers& held) {
  stats.remembered = answerer.remembered();
  stats.tracks = 0;
  for (const auto& own : held) stats.tracks += own->tracker.stats().tracks;
}

void LossNode::State::restore() {
  if (options.state_file.empty()) return;
  const host::StateFile::Trackers held = trackers();
  answerer.restore(held, now());
  const std::scoped_lock lock(mutex);
  count_what_is_held(held);
}

void LossNode::State::answer_kept() {
  LossNodeStats counts;  // This step's own, since `stats` needs the lock
  const host::StateFile::Trackers held = trackers();
  const ReplyBatch& replies = answerer.answer(inbox.batch(), inbox.kept(), channels, held, now(), counts);
  if (replies.size() > 0) communicator->send_batch(replies);
  inbox.clear();
  channels.clear();
  if (counts.failed_calls > 0)
    options.runtime.context().log(LogLevel::warning, "gradients were lost: " + counts.last_failure);

  const std::scoped_lock lock(mutex);
  stats.answered += std::exchange(stats.kept, 0);
  count_what_is_held(held);
  stats.refused_tracks += counts.refused_tracks;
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

void LossNode::restore() {
  const std::scoped_lock lock(state_->step_mutex);
  state_->restore();
}

void LossNode::step(bool switch_modes) {
  const std::scoped_lock lock(state_->step_mutex);
  state_->restore();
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
      if (due && !state_->options.switch_modes) announce_mode();
      step(due && state_->options.switch_modes);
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
  const std::scoped_lock lock(state_->step_mutex);
  const MessageBatch& messages = state_->inbox.batch();
  host::Job job{{.through = Rule::average}};
  job.task = host::Task::fuse;
  job.precision = state_->options.precision;
  job.by = host::GroupBy::sender;
  std::vector<SenderAverage> averages;
  host::Pipeline(job).for_each_part(
      state_->options.runtime, messages, state_->inbox.kept(), [&](const host::ResultBatch& results) {
        for (std::size_t group = 0; const Index row : results.groups.first) {
          if (const host::ResultView average = results.group(group++); average.count > 0)
            averages.push_back({Id(messages[row].sender), average.count, average.estimate.copy()});
        }
      });
  return averages;
}

LossNodeStats LossNode::stats() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->stats;
}

}  // namespace fusegrad
