#pragma once

#include <cstddef>
#include <unordered_map>

#include "fusegrad/messages.hpp"

namespace fusegrad::host {

/// Shares out some room, so that no one sender can take it all.
class Quota {
 public:
  Quota(std::size_t total, std::size_t per_sender) : total_(total), per_sender_(per_sender) {}

  /// Swaps what a sender holds for something of another size, either of which may be 0. Returns false, and
  /// changes nothing, if there is no room.
  bool exchange(const Id& sender, std::size_t old_size, std::size_t new_size) {
    if (old_size == new_size) return true;
    const auto own = by_sender_.try_emplace(sender, 0).first;
    const bool fits = new_size < old_size || (used_ - old_size + new_size <= total_ &&
                                              own->second - old_size + new_size <= per_sender_);
    if (fits) {
      used_ += new_size - old_size;
      own->second += new_size - old_size;
    }
    if (own->second == 0) by_sender_.erase(own);
    return fits;
  }

  void clear() {
    used_ = 0;
    by_sender_.clear();
  }

 private:
  std::size_t total_;
  std::size_t per_sender_;
  std::size_t used_ = 0;
  std::unordered_map<Id, std::size_t> by_sender_;
};

/// How many pairs a message counts as: one, and another for each whole kilobyte.
inline std::size_t pairs_in(const InfoMessage& message) {
  const std::size_t numbers = message.estimate.mean.size() + message.estimate.cov.size();
  return 1 + (message.object.size() + numbers * sizeof(double)) / 1024;
}

}  // namespace fusegrad::host
