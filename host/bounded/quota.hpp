#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <memory_resource>
#include <string_view>
#include <unordered_map>

#include "fusegrad/batches.hpp"

namespace fusegrad::host {

/// Shares out some room, so that no one sender can take it all.
class Quota {
 public:
  Quota(std::size_t total, std::size_t per_sender) : total_(total), per_sender_(per_sender) {}

  /// Swaps what a sender holds for something of another size, either of which may be 0. Returns false, and
  /// changes nothing, if there is no room.
  bool exchange(std::string_view sender, std::size_t old_size, std::size_t new_size) {
    if (old_size == new_size) return true;
    if (latest_ == nullptr || latest_->first != sender) switch_to(sender);
    const bool fits = new_size < old_size || (used_ - old_size + new_size <= total_ &&
                                              latest_->second - old_size + new_size <= per_sender_);
    if (fits) {
      used_ += new_size - old_size;
      latest_->second += new_size - old_size;
    }
    return fits;
  }

  void clear() {
    used_ = 0;
    by_sender_.clear();
    latest_ = nullptr;
  }

 private:
  using BySender = std::pmr::unordered_map<std::pmr::string, std::size_t>;

  void switch_to(std::string_view sender) {
    if (latest_ != nullptr && latest_->second == 0) by_sender_.erase(by_sender_.find(latest_->first));
    latest_ = &*by_sender_.try_emplace(std::pmr::string(sender, &memory_), 0).first;
  }

  std::size_t total_;
  std::size_t per_sender_;
  std::size_t used_ = 0;
  std::pmr::unsynchronized_pool_resource memory_;  // Senders come and go in every step.
  BySender by_sender_{&memory_};
  BySender::value_type* latest_ = nullptr;
};

/// How many pairs a message counts as: one, and another for each whole kilobyte.
inline std::size_t pairs_in(const InfoView& message) {
  const std::size_t numbers =
      message.mean.size() + message.cov.size() + message.pose.size() + message.pose_cov.size();
  return 1 + (message.object.size() + numbers * sizeof(double)) / 1024;
}

/// Cuts a wait to a day, so that now + timeout fits the clock's type.
inline std::chrono::nanoseconds bounded(std::chrono::nanoseconds timeout) {
  return std::min<std::chrono::nanoseconds>(timeout, std::chrono::hours(24));
}

}  // namespace fusegrad::host
