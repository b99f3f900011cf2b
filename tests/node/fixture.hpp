#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "fusegrad/loss_node.hpp"

namespace fusegrad::test {

/// Hands the node what a test puts in `arriving`, and records all that it sends, in order.
struct Wire final : Communicator {
  std::vector<Message> get_messages() override { return std::exchange(arriving, {}); }

  void send_message(Message message) override {
    before_send();
    sent.push_back(std::move(message));
  }

  void wait(std::chrono::nanoseconds timeout, std::stop_token /*stop*/) override { on_wait(timeout); }

  /// Takes all that was sent, and returns those of one kind.
  template <class Kind>
  std::vector<Kind> take() {
    std::vector<Kind> found;
    for (const Message& message : std::exchange(sent, {})) {
      if (const auto* one = std::get_if<Kind>(&message)) found.push_back(*one);
    }
    return found;
  }

  std::vector<Message> arriving;
  std::vector<Message> sent;
  std::function<void()> before_send = [] {};
  std::function<void(std::chrono::nanoseconds)> on_wait;
};

/// An estimate with S = I.
inline InfoMessage info(const Id& sender, const Id& object, const std::vector<double>& mean,
                        std::uint64_t counter = 1) {
  std::vector<double> cov(mean.size() * mean.size());
  for (std::size_t i = 0; i < mean.size(); ++i) cov[i * mean.size() + i] = 1;
  return {
      .sender = sender, .receiver = "loss", .object = object, .estimate = {mean, cov}, .counter = counter};
}

/// A cost whose gradient shows which estimate was answered.
inline std::vector<double> echo(const Estimate& estimate) { return estimate.mean; }

class NodeTest : public testing::Test {
 protected:
  void receive(std::vector<Message> messages, bool switch_modes = false) {
    wire->arriving = std::move(messages);
    node.step(switch_modes);
  }

  std::shared_ptr<Wire> wire = std::make_shared<Wire>();
  LossNode node{"loss", wire};
};

}  // namespace fusegrad::test
