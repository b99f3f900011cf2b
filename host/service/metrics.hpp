#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>

#include <prometheus/collectable.h>

#include "fusegrad/loss_node.hpp"
#include "fusegrad/mqtt.hpp"

namespace fusegrad::service {

/// Stands between a node and its transport, and reports what passes to Prometheus.
class Metrics final : public Communicator, public prometheus::Collectable {
 public:
  explicit Metrics(std::shared_ptr<MqttCommunicator> transport) : transport_(std::move(transport)) {}

  /// The node must outlive every `Collect`.
  void watch(const LossNode& node) { node_ = &node; }

  std::vector<Message> get_messages() override { return transport_->get_messages(); }
  void send_message(Message message) override { transport_->send_message(std::move(message)); }
  void get_batch(MessageBatch& batch) override;
  void send_batch(const ReplyBatch& replies) override;
  void wait(std::chrono::nanoseconds timeout, std::stop_token stop) override {
    transport_->wait(timeout, stop);
  }

  [[nodiscard]] std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  struct Sum {
    std::uint64_t count = 0;
    double total = 0;
  };

  struct ChannelTally {
    Sum cost;
    std::map<Status, std::uint64_t> rejects;
  };

  std::shared_ptr<MqttCommunicator> transport_;
  const LossNode* node_ = nullptr;
  std::chrono::steady_clock::time_point step_start_;

  mutable std::mutex mutex_;
  std::map<Channel, ChannelTally> channels_;
  Sum steps_;
  std::map<double, std::uint64_t> steps_within_{{1e-4, 0}, {1e-3, 0}, {1e-2, 0},
                                                {0.1, 0},  {1, 0},    {10, 0}};  // By seconds
};

}  // namespace fusegrad::service
