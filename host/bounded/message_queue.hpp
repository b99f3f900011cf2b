#pragma once

#include <cstddef>
#include <deque>
#include <iterator>
#include <utility>
#include <vector>

#include "fusegrad/messages.hpp"

namespace fusegrad::host {

/// A bounded queue that loses its oldest message, since a newer one says more about the present.
class MessageQueue {
 public:
  /// Returns how many were lost: 0 or 1.
  std::size_t push(Message message, std::size_t capacity) {
    messages_.push_back(std::move(message));
    if (messages_.size() <= capacity) return 0;
    messages_.pop_front();
    return 1;
  }

  std::vector<Message> take() {
    std::vector<Message> all(std::make_move_iterator(messages_.begin()),
                             std::make_move_iterator(messages_.end()));
    messages_.clear();
    return all;
  }

  [[nodiscard]] bool empty() const { return messages_.empty(); }

 private:
  std::deque<Message> messages_;
};

}  // namespace fusegrad::host
