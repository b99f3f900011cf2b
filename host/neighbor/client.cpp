#include <algorithm>
#include <limits>
#include <mutex>
#include <set>
#include <stdexcept>

#include "fusegrad/neighbor_client.hpp"
#include "host/bounded/message_queue.hpp"
#include "host/neighbor/registry.hpp"
#include "host/node/envelope.hpp"

namespace fusegrad {
namespace {

/// The clients that this thread has silenced.
thread_local std::multiset<const void*> silenced;

void check_stamp(const Stamp& stamp) {
  const std::size_t size = stamp.pose.mean.size();
  if ((size != 0 && size != 3 && size != 6) ||
      (!stamp.pose.cov.empty() && stamp.pose.cov.size() != size * size))
    throw std::invalid_argument("a pose has 3 or 6 numbers, and a covariance of that size or none");
}

GradientsByChannel by_channel(std::vector<GradientMessage> gradients) {
  GradientsByChannel sorted;
  for (GradientMessage& gradient : gradients) sorted[gradient.channel].push_back(std::move(gradient));
  return sorted;
}

}  // namespace

struct NeighborClient::State {
  State(Id id, std::shared_ptr<Communicator> transport, NeighborClientOptions chosen)
      : communicator(std::move(transport)), options(std::move(chosen)), registry(std::move(id), options) {}

  const std::shared_ptr<Communicator> communicator;
  const NeighborClientOptions options;

  std::mutex mutex;  // Never held while the communicator or a backward function runs
  host::Registry registry;
  host::MessageQueue others;
  std::optional<ProcessingMode> node_mode;
  host::Registry::Time last_sweep;

  /// What came before some estimate was set, with the last counter at that time. An announcement among them
  /// says nothing about the later estimates.
  std::vector<std::pair<std::uint64_t, std::vector<Message>>> early;
  std::size_t early_count = 0;

  // By shard
  std::map<int, host::Registry::Resend> to_resend;
  std::map<int, ProcessingMode> modes;
  std::vector<std::uint64_t> recoveries = std::vector<std::uint64_t>(registry.shard_ids().size());

  void hold_arrivals();
  void note_mode(int shard, ProcessingMode mode, std::uint64_t last_counter, host::Registry::Time now);
  void note_recoveries();
  void change(std::vector<std::pair<Id, Estimate>> estimates, const Stamp* stamp);
  std::size_t sort_out(std::vector<Message> arrivals, std::uint64_t last_counter);
  std::vector<Message> due_again();
  void call_backward_functions();

  template <class Done>
  bool wait(NeighborClient& client, std::chrono::nanoseconds timeout, const Done& done);
};

void NeighborClient::State::hold_arrivals() {
  for (std::unique_lock lock(mutex); early_count < options.max_held;) {
    const std::uint64_t counter = registry.last_counter();
    lock.unlock();
    std::vector<Message> arrivals = communicator->get_messages();
    lock.lock();
    if (arrivals.empty()) return;
    early_count += arrivals.size();
    early.emplace_back(counter, std::move(arrivals));
  }
}

/// Without a stamp, that and any empty field keep their values.
void NeighborClient::State::change(std::vector<std::pair<Id, Estimate>> estimates, const Stamp* stamp) {
  const bool keep_empty_fields = stamp == nullptr;
  const bool publish = !silenced.contains(this);
  if (stamp != nullptr) check_stamp(*stamp);
  if (publish) {
    hold_arrivals();
    note_recoveries();
  }
  const auto now = options.clock();
  std::vector<Message> outgoing;
  outgoing.reserve(estimates.size());
  {
    const std::scoped_lock lock(mutex);
    std::vector<host::Registry::Entry*> entries;
    entries.reserve(estimates.size());
    for (auto& [object, estimate] : estimates) {
      const Estimate& old = entries.emplace_back(&registry.at(object))->estimate;
      if (keep_empty_fields && estimate.mean.empty()) estimate.mean = old.mean;
      if (keep_empty_fields && estimate.cov.empty()) estimate.cov = old.cov;
      if (estimate.mean.empty() || estimate.cov.size() != estimate.mean.size() * estimate.mean.size()) {
        throw std::invalid_argument("the estimate of '" + object + "' has " +
                                    std::to_string(estimate.mean.size()) + " mean and " +
                                    std::to_string(estimate.cov.size()) + " cov values; give d and d * d");
      }
    }
    for (std::size_t k = 0; k < entries.size(); ++k) {
      entries[k]->estimate = std::move(estimates[k].second);
      if (stamp != nullptr) entries[k]->stamp = *stamp;
      entries[k]->waiting_for_data = false;
      registry.supersede(*entries[k], publish, now);
      if (publish) outgoing.emplace_back(registry.message_of(estimates[k].first, *entries[k]));
    }
  }
  if (!outgoing.empty()) communicator->send_messages(std::move(outgoing));
}

/// A node that goes from info mode to gradient mode answers what it has kept. One that announces gradient
/// mode at any other time would have answered by now, so it has restarted or has lost the estimate.
void NeighborClient::State::note_mode(int shard, ProcessingMode mode, std::uint64_t last_counter,
                                      host::Registry::Time now) {
  constexpr std::chrono::milliseconds kUnderWay(250);
  const ProcessingMode before =
      std::exchange(modes.try_emplace(shard, ProcessingMode::gradient).first->second, mode);
  node_mode = mode;
  if (mode == ProcessingMode::info) {
    to_resend[shard] = {last_counter};
  } else if (before == ProcessingMode::gradient) {
    to_resend.try_emplace(shard, host::Registry::Resend{last_counter, now - kUnderWay});
  }
}

void NeighborClient::State::note_recoveries() {
  for (int shard = 0; const Id& id : registry.shard_ids()) {
    const std::uint64_t count = communicator->recoveries(id);
    const std::scoped_lock lock(mutex);
    if (std::exchange(recoveries[shard], count) < count)
      to_resend[shard] = {.up_to_counter = registry.last_counter(), .starts_over = true};
    ++shard;
  }
}

std::size_t NeighborClient::State::sort_out(std::vector<Message> arrivals, std::uint64_t last_counter) {
  const auto now = options.clock();
  const std::scoped_lock lock(mutex);
  std::size_t applied = 0;
  for (Message& message : arrivals) {
    const Id& sender = std::visit([](const auto& any) -> const Id& { return any.sender; }, message);
    const auto* control = std::get_if<ControlMessage>(&message);
    if (host::announces_a_mode(message) && registry.shard_named(sender) >= 0) {
      note_mode(registry.shard_named(sender),
                control->command == ControlCommand::uui ? ProcessingMode::info : ProcessingMode::gradient,
                std::min(last_counter, registry.last_counter()), now);
    } else if (control == nullptr && !std::holds_alternative<InfoMessage>(message) &&
               registry.takes_replies_from(sender)) {
      applied += registry.receive(std::move(message)) ? 1 : 0;
    } else {
      others.push(std::move(message), options.max_other_messages);
    }
  }
  return applied;
}

/// Only after all arrivals are applied, since the replies may be behind an announcement.
std::vector<Message> NeighborClient::State::due_again() {
  const auto now = options.clock();
  const std::scoped_lock lock(mutex);
  std::vector<Message> outgoing;
  const bool sweeps = now - last_sweep >= options.resend_after / 4;
  if (sweeps) last_sweep = now;
  if (sweeps || !to_resend.empty())
    registry.resend(std::exchange(to_resend, {}), now - options.resend_after, now, outgoing);
  return outgoing;
}

/// Only after all arrivals are applied: a function that sets its variable would otherwise make the replies on
/// its other channels stale.
void NeighborClient::State::call_backward_functions() {
  for (std::unique_lock lock(mutex); !registry.due.empty(); lock.lock()) {
    const auto [backward, gradient] = std::move(registry.due.front());
    registry.due.pop_front();
    lock.unlock();
    (*backward)(gradient);
  }
}

template <class Done>
bool NeighborClient::State::wait(NeighborClient& client, std::chrono::nanoseconds timeout, const Done& done) {
  constexpr std::chrono::nanoseconds kLongestNap =
      std::chrono::milliseconds(50);  // Another thread may take the reply.
  for (const auto start = options.clock();;) {
    client.poll();
    if (const std::scoped_lock lock(mutex); done()) return true;
    const auto left = timeout - (options.clock() - start);
    if (left.count() <= 0) return false;
    if (const std::scoped_lock lock(mutex); early_count > 0) continue;
    communicator->wait(std::min(left, kLongestNap), {});
  }
}

NeighborClient::SuppressNotifications::SuppressNotifications(const NeighborClient& client)
    : client_(client.state_.get()) {
  silenced.insert(client_);
}

NeighborClient::SuppressNotifications::~SuppressNotifications() { silenced.extract(client_); }

NeighborClient::NeighborClient(Id id, std::shared_ptr<Communicator> communicator,
                               NeighborClientOptions options)
    : state_(std::make_unique<State>(std::move(id), std::move(communicator), std::move(options))) {
  if (!state_->communicator || !state_->options.clock)
    throw std::invalid_argument("a neighbour needs a communicator and a clock");
  if (state_->options.shards < 1) throw std::invalid_argument("a node has at least one shard");
}

NeighborClient::NeighborClient(NeighborClient&&) noexcept = default;
NeighborClient& NeighborClient::operator=(NeighborClient&&) noexcept = default;
NeighborClient::~NeighborClient() = default;

void NeighborClient::add(const Id& object, Backward backward) {
  const std::scoped_lock lock(state_->mutex);
  state_->registry.add(object, std::move(backward));
}

void NeighborClient::remove(const Id& object) {
  const std::scoped_lock lock(state_->mutex);
  state_->registry.remove(object);
}

void NeighborClient::set_backward(const Id& object, Backward backward) {
  const std::scoped_lock lock(state_->mutex);
  state_->registry.set_backward(state_->registry.at(object), std::move(backward));
}

void NeighborClient::set(const Id& object, Estimate estimate) { set_many({{object, std::move(estimate)}}); }

void NeighborClient::set_many(std::vector<std::pair<Id, Estimate>> estimates) {
  set_many_at({}, std::move(estimates));
}

void NeighborClient::set_many_at(const Stamp& stamp, std::vector<std::pair<Id, Estimate>> estimates) {
  state_->change(std::move(estimates), &stamp);
}

void NeighborClient::update(const Id& object, Estimate fields) {
  state_->change({{object, std::move(fields)}}, nullptr);
}

void NeighborClient::mark_waiting_for_data(const Id& object) {
  const std::scoped_lock lock(state_->mutex);
  host::Registry::Entry& entry = state_->registry.at(object);
  state_->registry.supersede(entry, false, {});
  entry.first_counter = entry.counter + 1;
  entry.waiting_for_data = true;
}

Variable NeighborClient::get(const Id& object) const {
  const std::scoped_lock lock(state_->mutex);
  const host::Registry::Entry& entry = state_->registry.at(object);
  return {entry.estimate,  entry.counter, entry.pending, entry.waiting_for_data, by_channel(entry.gradients),
          entry.rejections};
}

GradientsByChannel NeighborClient::take_gradients(const Id& object) {
  const std::scoped_lock lock(state_->mutex);
  return by_channel(std::exchange(state_->registry.at(object).gradients, {}));
}

std::size_t NeighborClient::poll() {
  constexpr int kMostTakes = 1000;  // A transport may hand over a part at a time, and a flood never ends.
  std::size_t applied = 0;
  std::unique_lock lock(state_->mutex);
  auto early = std::exchange(state_->early, {});
  state_->early_count = 0;
  lock.unlock();
  for (auto& [counter, arrivals] : early) applied += state_->sort_out(std::move(arrivals), counter);
  for (int take = 0; take < kMostTakes; ++take) {
    std::vector<Message> arrivals = state_->communicator->get_messages();
    if (arrivals.empty()) break;
    applied += state_->sort_out(std::move(arrivals), std::numeric_limits<std::uint64_t>::max());
  }
  state_->note_recoveries();
  if (auto outgoing = state_->due_again(); !outgoing.empty())
    state_->communicator->send_messages(std::move(outgoing));
  state_->call_backward_functions();
  return applied;
}

bool NeighborClient::wait(const Id& object, std::chrono::nanoseconds timeout) {
  return state_->wait(*this, timeout, [&] { return !state_->registry.at(object).pending; });
}

bool NeighborClient::wait_all(std::chrono::nanoseconds timeout) {
  return state_->wait(*this, timeout, [&] { return state_->registry.pending() == 0; });
}

std::uint64_t NeighborClient::stale_replies() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->registry.stale_replies();
}

std::optional<ProcessingMode> NeighborClient::node_mode() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->node_mode;
}

std::vector<Message> NeighborClient::take_other_messages() {
  const std::scoped_lock lock(state_->mutex);
  return state_->others.take();
}

}  // namespace fusegrad
