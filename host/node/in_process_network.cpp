#include <atomic>
#include <condition_variable>
#include <mutex>
#include <stdexcept>
#include <unordered_map>
#include <utility>

#include "fusegrad/communicator.hpp"
#include "host/bounded/message_queue.hpp"
#include "host/bounded/quota.hpp"
#include "host/node/envelope.hpp"

namespace fusegrad {

class InProcessNetwork::Mailboxes {
 public:
  struct Mailbox {
    std::mutex mutex;
    std::condition_variable_any arrival;
    host::MessageQueue queue;
  };

  explicit Mailboxes(std::size_t capacity) : capacity_(capacity) {}

  Mailbox& of(const Id& id) {
    const std::scoped_lock lock(mutex_);
    return by_id_[id];
  }

  void deliver(Message message) {
    Mailbox& mailbox = of(host::receiver_of(message));
    {
      const std::scoped_lock lock(mailbox.mutex);
      dropped_ += mailbox.queue.push(std::move(message), capacity_);
    }
    mailbox.arrival.notify_all();
  }

  [[nodiscard]] std::uint64_t dropped() const { return dropped_; }

 private:
  std::size_t capacity_;
  std::mutex mutex_;
  std::unordered_map<Id, Mailbox> by_id_;  // Never erased from, so references stay valid.
  std::atomic<std::uint64_t> dropped_ = 0;
};

class InProcessNetwork::Endpoint final : public Communicator {
 public:
  Endpoint(std::shared_ptr<Mailboxes> all, const Id& id) : all_(std::move(all)), own_(all_->of(id)) {}

  std::vector<Message> get_messages() override {
    const std::scoped_lock lock(own_.mutex);
    return own_.queue.take();
  }

  void send_message(Message message) override { all_->deliver(std::move(message)); }

  void wait(std::chrono::nanoseconds timeout, std::stop_token stop) override {
    std::unique_lock lock(own_.mutex);
    own_.arrival.wait_for(lock, std::move(stop), host::bounded(timeout),
                          [this] { return !own_.queue.empty(); });
  }

 private:
  std::shared_ptr<Mailboxes> all_;
  Mailboxes::Mailbox& own_;
};

InProcessNetwork::InProcessNetwork(std::size_t mailbox_capacity)
    : mailboxes_(std::make_shared<Mailboxes>(mailbox_capacity)) {
  if (mailbox_capacity == 0) throw std::invalid_argument("a mailbox must hold at least one message");
}

std::shared_ptr<Communicator> InProcessNetwork::connect(const Id& id) const {
  return std::make_shared<Endpoint>(mailboxes_, id);
}

std::uint64_t InProcessNetwork::dropped() const { return mailboxes_->dropped(); }

}  // namespace fusegrad
