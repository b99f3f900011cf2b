#pragma once

#include <algorithm>
#include <chrono>
#include <deque>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

namespace fusegrad::mqtt {

/// The announcements that wait to be sent: only the latest for each topic, in turn, and at a bounded rate.
/// With thousands of neighbours they would otherwise take the link and the broker from the replies.
class Announcements {
 public:
  void add(const std::string& topic, std::string_view payload) {
    const auto [entry, is_new] = payloads_.insert_or_assign(topic, payload);
    if (is_new) topics_.push_back(&entry->first);
  }

  /// The next topic and payload, if it is time for one.
  std::optional<std::pair<std::string, std::string>> take() {
    const auto now = std::chrono::steady_clock::now();
    if (topics_.empty() || next_ > now) return std::nullopt;
    next_ = std::max(next_, now - kBurst * kInterval) + kInterval;
    auto entry = payloads_.extract(*topics_.front());
    topics_.pop_front();
    return std::pair(std::move(entry.key()), std::move(entry.mapped()));
  }

  [[nodiscard]] bool empty() const { return topics_.empty(); }

 private:
  static constexpr std::chrono::microseconds kInterval{200};
  static constexpr int kBurst = 32;

  std::unordered_map<std::string, std::string> payloads_;
  std::deque<const std::string*> topics_;
  std::chrono::steady_clock::time_point next_;
};

}  // namespace fusegrad::mqtt
