#include <algorithm>
#include <bit>
#include <deque>
#include <iterator>
#include <map>
#include <stdexcept>
#include <unordered_map>

#include <mosquitto.h>

#include "fusegrad/mqtt.hpp"
#include "host/bounded/quota.hpp"
#include "host/mqtt/connection.hpp"
#include "host/mqtt/frame.hpp"
#include "host/mqtt/payloads.hpp"
#include "host/node/envelope.hpp"

namespace fusegrad {
namespace {

constexpr std::size_t kLongestId = 255;
constexpr std::size_t kBytesPerTake = std::size_t{64} << 10;  // So that a step stays in the cache
constexpr std::size_t kMostKnownFormats = 100'000;

/// Frames go out in the earliest version that holds them, so that an older node can read them. This travels
/// beside them, where such a node does not look, and says that the answer may be in version 3.
constexpr std::string_view kReadsVersion3 = "FGF3";

bool fits_a_topic(const Id& id) {
  return !id.empty() && id.size() <= kLongestId && id.find_first_of("/+#") == Id::npos &&
         mosquitto_validate_utf8(id.data(), static_cast<int>(id.size())) == MOSQ_ERR_SUCCESS;
}

template <class Kind>
bool is_of_kind(const Message& message) {
  return std::holds_alternative<Kind>(message);
}

struct Arrival {
  Id sender;
  std::string payload;
  bool reads_version_3;

  [[nodiscard]] std::size_t bytes() const { return sizeof(Arrival) + sender.size() + payload.size(); }
};

}  // namespace

struct MqttCommunicator::State {
  State(Id own_id, MqttOptions chosen) : id(std::move(own_id)), options(std::move(chosen)) {}

  const Id id;
  const MqttOptions options;

  std::mutex mutex;
  std::condition_variable_any arrived;
  std::deque<Arrival> arrivals;
  host::Quota quota{options.max_waiting_bytes, options.max_waiting_bytes_per_sender};
  std::unordered_map<Id, mqtt::Dialect> dialects;  // Only for peers whose dialect is not the usual one
  MqttStats stats;
  std::vector<std::string> warnings;  // The user's log is called later, with no lock held.

  // Held while sending.
  std::mutex send_mutex;
  mqtt::PayloadWriter writer;
  std::string topic;
  int own_version = 1;  // Once its estimates have needed version 2, they keep to it.

  // Last, since its thread uses the rest.
  mqtt::Connection connection{
      options, id, [this](std::string_view from, std::string_view payload, std::string_view token) {
        receive(from, payload, token);
      }};

  void receive(std::string_view from, std::string_view payload, std::string_view token);
  std::vector<Arrival> take();
  std::vector<Message> decode_arrivals(MessageBatch* infos);
  void note_dialect(const Id& sender, mqtt::Dialect dialect);
  mqtt::Dialect dialect_of(const Id& receiver);
  void start(const Id& receiver, mqtt::Dialect dialect, bool announces);
  void write(const Message& message);
  void send(const Id& receiver, std::span<const Message> messages);

  void pass_on_warnings();

  /// Adds to a count of faults, and logs them ever more rarely.
  void count(std::uint64_t MqttStats::* counter, std::size_t more, const std::string& text);
};

void MqttCommunicator::State::count(std::uint64_t MqttStats::* counter, std::size_t more,
                                    const std::string& text) {
  const std::scoped_lock lock(mutex);
  const std::uint64_t before = std::exchange(stats.*counter, stats.*counter + more);
  if (options.log && std::bit_width(before) != std::bit_width(before + more)) warnings.push_back(text);
}

void MqttCommunicator::State::pass_on_warnings() {
  std::unique_lock lock(mutex);
  const std::vector<std::string> lines = std::exchange(warnings, {});
  lock.unlock();
  for (const std::string& line : lines) options.log(LogLevel::warning, line);
}

void MqttCommunicator::State::receive(std::string_view from, std::string_view payload,
                                      std::string_view token) {
  if (payload.size() > kLongestPayload)
    return count(&MqttStats::dropped, 1, "a payload is longer than 16 MiB");
  Arrival arrival{Id(from.substr(from.rfind('/') + 1)), std::string(payload), token == kReadsVersion3};
  if (!fits_a_topic(arrival.sender))
    return count(&MqttStats::unreadable, 1, "a sender's id is empty or too long");
  std::unique_lock lock(mutex);
  if (!quota.exchange(arrival.sender, 0, arrival.bytes())) {
    lock.unlock();
    return count(&MqttStats::dropped, 1, "no room for a payload from '" + arrival.sender + "'");
  }
  arrivals.push_back(std::move(arrival));
  arrived.notify_all();
}

std::vector<Arrival> MqttCommunicator::State::take() {
  std::vector<Arrival> taken;
  const std::scoped_lock lock(mutex);
  for (std::size_t bytes = 0; !arrivals.empty() && bytes < kBytesPerTake; arrivals.pop_front()) {
    const Arrival& arrival = taken.emplace_back(std::move(arrivals.front()));
    bytes += arrival.bytes();
    quota.exchange(arrival.sender, arrival.bytes(), 0);
  }
  return taken;
}

void MqttCommunicator::State::note_dialect(const Id& sender, mqtt::Dialect dialect) {
  const std::scoped_lock lock(mutex);
  if (dialect == mqtt::Dialect{options.format}) {
    dialects.erase(sender);
  } else if (dialects.size() < kMostKnownFormats || dialects.contains(sender)) {
    dialects[sender] = dialect;
  }
}

mqtt::Dialect MqttCommunicator::State::dialect_of(const Id& receiver) {
  const std::scoped_lock lock(mutex);
  const auto found = dialects.find(receiver);
  return found != dialects.end() ? found->second : mqtt::Dialect{options.format};
}

/// Returns the messages that do not go to `infos`, which may be null.
std::vector<Message> MqttCommunicator::State::decode_arrivals(MessageBatch* infos) {
  std::vector<Message> messages;
  for (const auto& [sender, payload, reads_version_3] : take()) {
    const std::size_t infos_before = infos != nullptr ? infos->size() : 0;
    const bool is_frame = wire::is_frame(payload);
    wire::Decoded decoded = (is_frame ? wire::decode_frame : wire::decode_json)(payload, sender, id, infos);
    // A frame of control messages says nothing of the version that its sender's estimates have.
    const bool only_asks = (infos == nullptr || infos->size() == infos_before) &&
                           std::ranges::all_of(decoded.messages, is_of_kind<ControlMessage>);
    const int version = reads_version_3 ? 3 : decoded.version;
    note_dialect(sender, {is_frame ? WireFormat::frames : WireFormat::json,
                          only_asks ? dialect_of(sender).version : version});
    if (decoded.unreadable > 0)
      count(&MqttStats::unreadable, decoded.unreadable,
            "cannot read what '" + sender + "' sent: " + decoded.first_fault);
    if (messages.empty()) {
      messages = std::move(decoded.messages);
    } else {
      std::ranges::move(decoded.messages, std::back_inserter(messages));
    }
  }
  pass_on_warnings();
  return messages;
}

void MqttCommunicator::State::start(const Id& receiver, mqtt::Dialect dialect, bool announces) {
  topic.assign("fusegrad/").append(receiver).append("/").append(id);
  const std::string_view token = dialect.format == WireFormat::frames ? kReadsVersion3 : "";
  writer.start(dialect, connection.limits_for(topic),
               [this, announces, token](std::string_view payload, std::size_t messages) {
                 if (announces) return connection.announce(topic, payload);
                 if (connection.publish(topic, payload, token)) return;
                 count(&MqttStats::unsent, messages,
                       "not sent to " + topic + ": there is no connection, or the broker is behind");
               });
}

void MqttCommunicator::State::write(const Message& message) {
  try {
    writer.add(message);
  } catch (const std::invalid_argument& fault) {
    count(&MqttStats::unsent, 1, "not sent to " + topic + ": " + fault.what());
  }
}

void MqttCommunicator::State::send(const Id& receiver, std::span<const Message> messages) {
  const auto has_time_or_pose = [](const Message& message) {
    const auto* info = std::get_if<InfoMessage>(&message);
    return info != nullptr && (info->time || !info->pose.mean.empty());
  };
  const std::scoped_lock lock(send_mutex);
  mqtt::Dialect dialect = dialect_of(receiver);
  // An estimate that comes with a gradient is part of a reply, which is in the version of its receiver.
  if (std::ranges::any_of(messages, is_of_kind<InfoMessage>) &&
      std::ranges::none_of(messages, is_of_kind<GradientMessage>)) {
    if (std::ranges::any_of(messages, has_time_or_pose)) own_version = 2;
    dialect.version = own_version;
  }
  while (!messages.empty()) {
    const bool announces = host::announces_a_mode(messages[0]);
    const std::size_t length =
        announces ? 1 : std::ranges::find_if(messages, host::announces_a_mode) - messages.begin();
    // An announcement is retained by itself, and its next reader may be older than its last.
    start(receiver, announces ? mqtt::Dialect{dialect.format} : dialect, announces);
    for (const Message& message : messages.first(length)) write(message);
    writer.finish();
    messages = messages.subspan(length);
  }
}

void MqttCommunicator::check_id(const Id& id) {
  if (fits_a_topic(id)) return;
  throw std::invalid_argument("a topic cannot carry the id '" + id +
                              "': it takes 1 to 255 bytes of UTF-8, with no /, +, # or control character");
}

MqttCommunicator::MqttCommunicator(const Id& id, MqttOptions options) {
  check_id(id);
  state_ = std::make_unique<State>(id, std::move(options));
}

MqttCommunicator::~MqttCommunicator() = default;

std::vector<Message> MqttCommunicator::get_messages() { return state_->decode_arrivals(nullptr); }

void MqttCommunicator::get_batch(MessageBatch& batch) {
  std::ranges::move(state_->decode_arrivals(&batch), std::back_inserter(batch.others));
}

void MqttCommunicator::send_batch(const ReplyBatch& replies) {
  struct Run {
    std::string_view receiver;
    std::size_t first;
    std::size_t end;
  };
  std::vector<Run> runs;
  for (std::size_t row = 0; row < replies.size(); ++row) {
    const std::string_view receiver = replies[row].receiver;
    if (runs.empty() || runs.back().receiver != receiver) runs.push_back({receiver, row, row});
    ++runs.back().end;
  }
  std::ranges::stable_sort(runs, {}, &Run::receiver);
  Id receiver;
  Message reply;
  Message fused;
  std::unique_lock lock(state_->send_mutex);
  for (std::size_t at = 0; at < runs.size();) {
    check_id(receiver = runs[at].receiver);
    state_->start(receiver, state_->dialect_of(receiver), false);
    for (; at < runs.size() && runs[at].receiver == receiver; ++at) {
      for (std::size_t row = runs[at].first; row < runs[at].end; ++row) {
        replies.copy_to(row, reply);
        state_->write(reply);
        if (replies.copy_fused_to(row, fused)) state_->write(fused);
      }
    }
    state_->writer.finish();
  }
  lock.unlock();
  state_->pass_on_warnings();
}

void MqttCommunicator::send_message(Message message) { send_messages({std::move(message)}); }

void MqttCommunicator::send_messages(std::vector<Message> messages) {
  using host::receiver_of;
  std::map<Id, std::vector<Message>> by_receiver;
  if (std::ranges::all_of(messages,
                          [&](const Message& one) { return receiver_of(one) == receiver_of(messages[0]); })) {
    if (!messages.empty()) by_receiver[receiver_of(messages[0])].swap(messages);
  }
  for (Message& message : messages) by_receiver[receiver_of(message)].push_back(std::move(message));
  for (const auto& [receiver, own] : by_receiver) check_id(receiver);
  for (const auto& [receiver, own] : by_receiver) state_->send(receiver, own);
  state_->pass_on_warnings();
}

void MqttCommunicator::wait(std::chrono::nanoseconds timeout, std::stop_token stop) {
  std::unique_lock lock(state_->mutex);
  state_->arrived.wait_for(lock, std::move(stop), host::bounded(timeout),
                           [this] { return !state_->arrivals.empty(); });
}

std::uint64_t MqttCommunicator::recoveries(const Id& receiver) {
  const bool has_frames = state_->dialect_of(receiver).format == WireFormat::frames;
  return state_->connection.recoveries("fusegrad/" + receiver + '/' + state_->id,
                                       has_frames ? wire::frame_start(1) : "[]");
}

MqttStats MqttCommunicator::stats() const {
  MqttStats stats = state_->connection.stats();
  const std::scoped_lock lock(state_->mutex);
  stats.unreadable = state_->stats.unreadable;
  stats.dropped = state_->stats.dropped;
  stats.unsent += state_->stats.unsent;
  return stats;
}

}  // namespace fusegrad
