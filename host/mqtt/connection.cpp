#include "host/mqtt/connection.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <future>
#include <random>
#include <system_error>
#include <utility>

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "host/wire/digits.hpp"

namespace fusegrad::mqtt {
namespace {

using namespace std::chrono_literals;

constexpr auto kPatience = 5s;
constexpr auto kPatienceAtTheEnd = 2s;
constexpr std::chrono::milliseconds kFirstPause = 100ms;
constexpr std::chrono::milliseconds kLongestPause = 2s;

// A payload is as long as one that this broker has let through, within these bounds.
constexpr std::size_t kSafePayload = std::size_t{32} << 10;
constexpr std::size_t kUsualPayload = std::size_t{128} << 10;
constexpr std::size_t kShortestLimit = 1024;
constexpr std::size_t kBytesBesideAPayload = 64;  // In a packet, with its topic
constexpr std::size_t kMostAcknowledged = 10;     // At once. Each costs the broker a packet.

constexpr const char* kBrokersDrops = "$SYS/broker/publish/messages/dropped";

/// The 23 letters and digits that every broker must take.
std::string random_name() {
  std::random_device random;
  std::string name = "fusegrad";
  while (name.size() < 23) name += "0123456789abcdef"[random() % 16];
  return name;
}

std::unique_ptr<const int, void (*)(const int*)> make_event() {
  const int event = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
  if (event < 0) throw std::system_error(errno, std::generic_category(), "cannot start the network's thread");
  return {new int(event), [](const int* own) {
            close(*own);
            delete own;
          }};
}

}  // namespace

Connection::Connection(const MqttOptions& options, const Id& id, Receiver receive)
    : options_(options),
      filter_("fusegrad/" + id + "/+"),
      own_topic_("fusegrad/" + id + '/' + id),
      name_(random_name()),
      receive_(std::move(receive)),
      wake_up_(make_event()),
      watches_drops_(options.expect_sole_owner) {
  const Client checked(options, name_, *this);
  thread_ = std::jthread([this](const std::stop_token& stop) { keep_up(stop); });
  Lock lock(mutex_);
  changed_.wait_for(lock, kPatience, [this] { return tried_; });
}

/// Waits for as long as the broker goes on taking packets.
Connection::~Connection() {
  Lock lock(mutex_);
  const auto is_done = [this] {
    return !stats_.connected || stalled_ || (packets_.empty() && announcements_.empty());
  };
  const auto end = std::chrono::steady_clock::now() + kPatience;
  while (!is_done() && std::chrono::steady_clock::now() < end) {
    if (changed_.wait_for(lock, kPatienceAtTheEnd) == std::cv_status::timeout) stalled_ = true;
  }
  thread_.request_stop();
  wake();
}

void Connection::wake() const { eventfd_write(*wake_up_, 1); }

void Connection::pass_on(Lock& lock) {
  if (lines_.empty()) return;
  const auto lines = std::exchange(lines_, {});
  lock.unlock();
  for (const auto& [level, text] : lines) {
    if (options_.log) options_.log(level, text);
  }
  lock.lock();
}

void Connection::keep_up(const std::stop_token& stop) {
  Lock lock(mutex_);
  for (auto pause = kFirstPause; !stop.stop_requested(); pause = std::min(2 * pause, kLongestPause)) {
    const auto start = std::chrono::steady_clock::now();
    std::string cause;
    try {
      cause = serve(stop, lock);
    } catch (const std::exception& failure) {  // As when a certificate's file has gone
      cause = failure.what();
    }
    if (!lock) lock.lock();
    if (cause.empty()) break;
    client_.reset();
    if (std::exchange(stats_.connected, false)) {
      note_end(std::chrono::steady_clock::now() - start);
      if (short_connections_ < 2) pause = kFirstPause;
    }
    forget_packets();
    if (failures_.insert(cause).second)
      log(LogLevel::warning, "no connection to " + options_.broker + ", and trying again: " + cause);
    pass_on(lock);
    tried_ = true;
    changed_.notify_all();
    changed_.wait_for(lock, stop, pause, [] { return false; });
  }
  if (client_ && !stalled_) client_->close();
  client_.reset();
}

/// Some brokers, such as AWS IoT's, end a connection that subscribes to `$SYS`.
void Connection::note_end(std::chrono::steady_clock::duration lasted) {
  short_connections_ = lasted < kPatience ? short_connections_ + 1 : 0;
  if (!watches_drops_ || (std::exchange(drops_subscription_, 0) == 0 && short_connections_ < 3)) return;
  watches_drops_ = false;
  log(LogLevel::info,
      std::string("the broker seems not to allow ") + kBrokersDrops + ", so its drops are not counted");
}

/// The library cannot be interrupted while it looks up a host or waits for it. So that runs on a thread of
/// its own, which is left behind after a stop or too long a wait. Each attempt has a name of its own, so that
/// one which gets through late takes over no session.
std::string Connection::connect(const std::stop_token& stop, Lock& lock) {
  lock.unlock();
  const auto client =
      std::make_shared<Client>(options_, random_name(), static_cast<Client::Listener&>(*this));
  std::packaged_task<std::string()> attempt([client] { return client->connect(); });
  std::future<std::string> outcome = attempt.get_future();
  std::thread(std::move(attempt)).detach();
  const auto end = std::chrono::steady_clock::now() + 3 * kPatience;
  bool is_over = false;
  while (!is_over && !stop.stop_requested() && std::chrono::steady_clock::now() < end)
    is_over = outcome.wait_for(50ms) == std::future_status::ready;
  lock.lock();
  if (!is_over) return stop.stop_requested() ? "" : "the host does not answer";
  client_ = client;
  return outcome.get();
}

/// One connection, from its start. Returns why it has ended, or nothing after a stop.
std::string Connection::serve(const std::stop_token& stop, Lock& lock) {
  constexpr int kIdleMilliseconds = 100;
  constexpr int kAnnouncingMilliseconds = 2;
  refusal_.clear();
  std::string cause = connect(stop, lock);
  while (cause.empty() && refusal_.empty() && !stop.stop_requested()) {
    const auto events = static_cast<short>(client_->wants_to_write() ? POLLIN | POLLOUT : POLLIN);
    std::array<pollfd, 2> watched{{{client_->socket(), events, 0}, {*wake_up_, POLLIN, 0}}};
    const int timeout = announcements_.empty() ? kIdleMilliseconds : kAnnouncingMilliseconds;
    lock.unlock();
    poll(watched.data(), watched.size(), timeout);
    if (eventfd_t ignored = 0; watched[1].revents != 0) eventfd_read(*wake_up_, &ignored);
    lock.lock();
    cause = client_->exchange((watched[0].revents & ~POLLOUT) != 0);
    if (cause.empty()) send_announcements();
    pass_on(lock);
  }
  return refusal_.empty() ? cause : refusal_;
}

/// A broker may answer a payload that is too long by ending the connection, and a recent library does so too.
void Connection::forget_packets() {
  const auto oldest =
      std::ranges::min_element(packets_, {}, [](const auto& entry) { return entry.second.order; });
  if (oldest != packets_.end() && oldest->second.bytes > largest_passed_ && !stalled_)
    lower_limit(oldest->second.bytes);
  stats_.unsent += packets_.size();
  packets_.clear();
  waiting_bytes_ = unacknowledged_ = 0;
  stalled_ = false;
}

void Connection::lower_limit(std::size_t refused_bytes) {
  const std::size_t limit = std::max({refused_bytes / 2, largest_passed_, kShortestLimit});
  if (limit >= std::min(found_limit_, refused_bytes)) return;
  found_limit_ = limit;
  log(LogLevel::warning, "a payload of " + std::to_string(refused_bytes) +
                             " bytes did not pass the broker, so they " + "are now cut at " +
                             std::to_string(limit) + "; see its message_size_limit, and max_payload");
}

void Connection::on_connect(std::string_view refusal, const BrokerLimits& limits) {
  refusal_ = refusal;
  broker_ = limits;
  if (refusal.empty()) subscription_ = client_->subscribe(filter_);
}

void Connection::on_subscribe(int id, std::string_view refusal) {
  if (id == drops_subscription_) drops_subscription_ = 0;
  if (id != subscription_) return;
  if (!refusal.empty()) {
    refusal_ = "the broker refuses the subscription to " + filter_ + ": " + std::string(refusal);
    return;
  }
  log(LogLevel::info, "connected to " + options_.broker);
  failures_.clear();
  stats_.connected = true;
  ++stats_.connections;
  if (watches_drops_) drops_subscription_ = client_->subscribe(kBrokersDrops);
  if (options_.expect_sole_owner) send({.topic = own_topic_, .payload = "[]", .token = '?' + name_});
  tried_ = true;
  changed_.notify_all();
}

void Connection::on_message(std::string_view topic, std::string_view payload, std::string_view token) {
  if (topic == kBrokersDrops) {
    const std::uint64_t before =
        std::exchange(stats_.dropped_by_broker, wire::parse_count(payload).value_or(0));
    if (std::bit_width(stats_.dropped_by_broker) > std::bit_width(before))
      log(LogLevel::warning, "the broker has dropped " + std::to_string(stats_.dropped_by_broker) +
                                 " payloads for clients that were behind; see its max_queued_messages");
  } else if (topic == own_topic_ && (token.starts_with('?') || token.starts_with('!'))) {
    if (token.ends_with(name_) || !options_.expect_sole_owner) return;
    if (std::has_single_bit(++stats_.twins))
      log(LogLevel::error, "another node runs under this id, so each estimate is answered twice");
    if (token.starts_with('?')) send({.topic = own_topic_, .payload = "[]", .token = '!' + name_});
  } else {
    largest_passed_ = std::max(largest_passed_, payload.size());
    receive_(topic, payload, token);
  }
}

void Connection::on_published(int id, const Receipt& receipt) {
  const auto& [refusal, too_large, nobody_listens] = receipt;
  stalled_ = false;
  changed_.notify_all();
  const auto found = packets_.lower_bound(id);
  if (found == packets_.end() || found->first != id) {
    sending_is_done_ = sending_is_done_ || id == sending_id_;
    return;
  }
  const Packet packet = packets_.extract(found).mapped();
  waiting_bytes_ -= packet.bytes + kBytesBesideAPayload;
  if (!packet.acknowledged) return;
  --unacknowledged_;
  if (packet.receiver != nullptr && refusal.empty() &&
      std::exchange(packet.receiver->is_absent, nobody_listens) && !nobody_listens)
    ++packet.receiver->returns;
  if (refusal.empty()) largest_passed_ = std::max(largest_passed_, packet.bytes);
  if (too_large) lower_limit(packet.bytes);
  if (!refusal.empty() && std::has_single_bit(++stats_.refused) && !too_large)  // Ever more rarely
    log(LogLevel::error,
        "the broker refuses what is sent (" + std::string(refusal) + "); see its access list");
}

/// Only an acknowledgement tells of a refusal, but a broker allows few payloads to wait for one. So a payload
/// asks for it only while that holds nothing up.
bool Connection::send(Publication publication) {
  const std::size_t bytes = publication.payload.size();
  const std::size_t window =
      std::min(broker_.unacknowledged, bytes > largest_passed_ ? 2 * kMostAcknowledged : kMostAcknowledged);
  publication.acknowledged = broker_.acknowledges && unacknowledged_ < window &&
                             (publication.token.empty() || publication.topic != own_topic_);
  sending_is_done_ = false;
  if (!client_->publish(publication, sending_id_)) return false;
  if (client_->wants_to_write()) wake();
  if (sending_is_done_) return true;
  const auto receiver = receivers_.find(publication.topic);
  packets_.emplace(sending_id_, Packet{bytes, publication.acknowledged, packets_sent_++,
                                       receiver != receivers_.end() ? &receiver->second : nullptr});
  waiting_bytes_ += bytes + kBytesBesideAPayload;
  unacknowledged_ += publication.acknowledged ? 1 : 0;
  return true;
}

bool Connection::publish(const std::string& topic, std::string_view payload, std::string_view token) {
  Lock lock(mutex_);
  const auto has_room = [this] { return waiting_bytes_ < options_.max_waiting_bytes || !stats_.connected; };
  if (!has_room() && (stalled_ || !changed_.wait_for(lock, kPatience, has_room))) {
    stalled_ = true;
    return false;
  }
  return stats_.connected && send({.topic = topic, .payload = payload, .token = token});
}

std::uint64_t Connection::recoveries(const std::string& topic, std::string_view probe) {
  const std::scoped_lock lock(mutex_);
  Presence& receiver = receivers_[topic];
  const auto now = std::chrono::steady_clock::now();
  if (receiver.is_absent && stats_.connected && now - receiver.last_probe > 250ms) {
    receiver.last_probe = now;
    send({.topic = topic, .payload = probe});
  }
  return stats_.connections + receiver.returns;
}

void Connection::announce(const std::string& topic, std::string_view payload) {
  const std::scoped_lock lock(mutex_);
  const bool is_first = announcements_.empty();
  announcements_.add(topic, payload);
  if (!is_first) return;
  send_announcements();
  if (!announcements_.empty()) wake();
}

void Connection::send_announcements() {
  while (stats_.connected && !announcements_.empty() && client_->is_idle()) {
    const auto next = announcements_.take();
    if (!next) return;
    send({.topic = next->first,
          .payload = next->second,
          .retained = broker_.retains,
          .lifetime = static_cast<std::uint32_t>(options_.mode_lifetime.count())});
  }
}

PayloadLimits Connection::limits_for(const std::string& topic) const {
  const std::scoped_lock lock(mutex_);
  std::size_t most = options_.max_payload > 0 ? options_.max_payload : MqttCommunicator::kLongestPayload;
  // The receiver's copy of a packet may be a little longer than the sender's.
  if (broker_.packet > 0)
    most = std::min(most, broker_.packet - std::min(broker_.packet, topic.size() + kBytesBesideAPayload));
  return {std::min({std::clamp(largest_passed_, kSafePayload, kUsualPayload), found_limit_, most}), most};
}

MqttStats Connection::stats() const {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

}  // namespace fusegrad::mqtt
