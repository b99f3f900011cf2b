#include <algorithm>
#include <bit>
#include <deque>
#include <map>
#include <stdexcept>
#include <unordered_map>

#include <mosquitto.h>

#include "fusegrad/mqtt.hpp"
#include "host/bounded/quota.hpp"
#include "host/bounded/timeout.hpp"
#include "host/mqtt/connection.hpp"
#include "host/mqtt/payloads.hpp"
#include "host/node/envelope.hpp"

namespace fusegrad {
namespace {

constexpr std::size_t kLongestId = 255;
constexpr std::size_t kBytesPerTake = std::size_t{64} << 10;  // So that a step stays in the cache
constexpr std::size_t kMostKnownFormats = 100'000;

bool fits_a_topic(const Id& id) {
  return !id.empty() && id.size() <= kLongestId && id.find_first_of("/+#") == Id::npos &&
         mosquitto_validate_utf8(id.data(), static_cast<int>(id.size())) == MOSQ_ERR_SUCCESS;
}

struct Arrival {
  Id sender;
  std::string payload;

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
  std::unordered_map<Id, WireFormat> formats;  // Of those who differ from the usual one
  MqttStats stats;

  // Last, since its thread uses the rest.
  mqtt::Connection connection{
      options, "fusegrad/" + id + "/+",
      [this](std::string_view topic, std::string_view payload) { receive(topic, payload); }};

  void receive(std::string_view topic, std::string_view payload);
  std::vector<Arrival> take();
  void send(const Id& receiver, std::span<const Message> messages);

  /// Adds to a count of faults, and logs them ever more rarely.
  void count(std::uint64_t MqttStats::* counter, std::size_t more, const std::string& text);
};

void MqttCommunicator::State::count(std::uint64_t MqttStats::* counter, std::size_t more,
                                    const std::string& text) {
  std::unique_lock lock(mutex);
  const std::uint64_t before = std::exchange(stats.*counter, stats.*counter + more);
  lock.unlock();
  if (options.log && std::bit_width(before) != std::bit_width(before + more))
    options.log(LogLevel::warning, text);
}

void MqttCommunicator::State::receive(std::string_view topic, std::string_view payload) {
  if (payload.size() > kLongestPayload)
    return count(&MqttStats::dropped, 1, "a payload is longer than 16 MiB");
  Arrival arrival{Id(topic.substr(topic.rfind('/') + 1)), std::string(payload)};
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
    const WireFormat format = mqtt::format_of(arrival.payload);
    if (format == options.format) {
      formats.erase(arrival.sender);
    } else if (formats.size() < kMostKnownFormats) {
      formats[arrival.sender] = format;
    }
  }
  return taken;
}

void MqttCommunicator::State::send(const Id& receiver, std::span<const Message> messages) {
  std::unique_lock lock(mutex);
  const WireFormat format = formats.contains(receiver) ? formats[receiver] : options.format;
  lock.unlock();
  const std::string topic = "fusegrad/" + receiver + "/" + id;
  while (!messages.empty()) {
    const auto some = messages.first(mqtt::payload_length(messages));
    messages = messages.subspan(some.size());
    std::string cause = "there is no connection, or the broker is behind";
    try {
      if (connection.publish(topic, mqtt::encode(some, format), mqtt::announces_a_mode(some[0]))) continue;
    } catch (const std::invalid_argument& fault) {
      cause = fault.what();
    }
    count(&MqttStats::unsent, some.size(),
          std::string("not sent to '").append(receiver).append("': ").append(cause));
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

std::vector<Message> MqttCommunicator::get_messages() {
  std::vector<Message> messages;
  for (const auto& [sender, payload] : state_->take()) {
    wire::Decoded decoded = mqtt::decode(payload, sender, state_->id);
    if (decoded.unreadable > 0)
      state_->count(&MqttStats::unreadable, decoded.unreadable,
                    "cannot read what '" + sender + "' sent: " + decoded.first_fault);
    if (messages.empty()) {
      messages = std::move(decoded.messages);
    } else {
      messages.insert(messages.end(), std::move_iterator(decoded.messages.begin()),
                      std::move_iterator(decoded.messages.end()));
    }
  }
  return messages;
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
}

void MqttCommunicator::wait(std::chrono::nanoseconds timeout, std::stop_token stop) {
  std::unique_lock lock(state_->mutex);
  state_->arrived.wait_for(lock, std::move(stop), host::bounded(timeout),
                           [this] { return !state_->arrivals.empty(); });
}

MqttStats MqttCommunicator::stats() const {
  std::unique_lock lock(state_->mutex);
  MqttStats stats = state_->stats;
  lock.unlock();
  state_->connection.report(stats);
  return stats;
}

}  // namespace fusegrad
