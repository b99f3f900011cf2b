#include "host/service/metrics.hpp"

#include <limits>

#include <prometheus/metric_family.h>

#include "host/wire/json.hpp"

namespace fusegrad::service {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

/// The serialiser takes the field that suits the family's type.
ClientMetric sample(std::uint64_t value, Labels labels = {}) {
  ClientMetric metric;
  metric.label = std::move(labels);
  metric.counter.value = metric.gauge.value = static_cast<double>(value);
  return metric;
}

MetricFamily counter(const char* name, const char* help, std::vector<ClientMetric> samples = {}) {
  return {name, help, MetricType::Counter, std::move(samples)};
}

MetricFamily gauge(const char* name, const char* help, std::vector<ClientMetric> samples = {}) {
  return {name, help, MetricType::Gauge, std::move(samples)};
}

}  // namespace

void Metrics::get_batch(MessageBatch& batch) {
  step_start_ = std::chrono::steady_clock::now();
  transport_->get_batch(batch);
}

/// A step sends all its replies in one call, at its end.
void Metrics::send_batch(const ReplyBatch& replies) {
  std::unique_lock lock(mutex_);
  Channel channel;
  ChannelTally* tally = nullptr;
  for (std::size_t row = 0; row < replies.size(); ++row) {
    const ReplyView reply = replies[row];
    if (tally == nullptr || reply.channel != channel.name || reply.mode != channel.mode) {
      channel.name = reply.channel;
      channel.mode = reply.mode;
      tally = &channels_[channel];
    }
    if (reply.status == Status::ok) {
      tally->cost = {tally->cost.count + 1, tally->cost.total + reply.cost.value_or(0)};
    } else {
      ++tally->rejects[reply.status];
    }
  }
  lock.unlock();
  transport_->send_batch(replies);
  const double seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - step_start_).count();
  lock.lock();
  steps_ = {steps_.count + 1, steps_.total + seconds};
  for (auto& [bound, count] : steps_within_) count += seconds <= bound ? 1 : 0;
}

std::vector<MetricFamily> Metrics::Collect() const {
  const LossNodeStats node = node_->stats();
  const MqttStats link = transport_->stats();
  const auto because = [](std::uint64_t count, const char* reason) {
    return sample(count, {{"reason", reason}});
  };
  MetricFamily replies = counter("fusegrad_replies_total", "Gradients sent");
  MetricFamily rejects = counter("fusegrad_rejects_total", "Rejections sent");
  // A cost may be negative, and Prometheus takes a fall in a summary's sum for a restart.
  MetricFamily cost_sums = gauge("fusegrad_cost_sum", "The sum of the costs in the gradients sent");
  MetricFamily cost_counts = counter("fusegrad_cost_count", "How many costs that sum has");
  ClientMetric steps;

  const std::scoped_lock lock(mutex_);
  for (const auto& [channel, tally] : channels_) {
    const Labels labels{{"channel", channel.name}, {"mode", std::string(wire::name_of(channel.mode))}};
    replies.metric.push_back(sample(tally.cost.count, labels));
    cost_sums.metric.emplace_back(sample(0, labels)).gauge.value = tally.cost.total;
    cost_counts.metric.push_back(sample(tally.cost.count, labels));
    for (const auto& [reason, count] : tally.rejects) {
      rejects.metric.emplace_back(sample(count, labels))
          .label.push_back({"reason", std::string(to_string(reason))});
    }
  }
  steps.histogram = {steps_.count, steps_.total, {}};
  for (const auto& [bound, count] : steps_within_) steps.histogram.bucket.push_back({count, bound});
  steps.histogram.bucket.push_back({steps_.count, std::numeric_limits<double>::infinity()});

  return {counter("fusegrad_messages_total", "Info messages received", {sample(node.info_messages)}),
          replies,
          rejects,
          cost_sums,
          cost_counts,
          counter("fusegrad_broker_dropped_total", "Payloads that the broker has dropped, for any client",
                  {sample(link.dropped_by_broker)}),
          counter("fusegrad_twins_total", "Times that another node was heard under this id",
                  {sample(link.twins)}),
          counter("fusegrad_dropped_total", "What got no reply",
                  {because(node.superseded, "superseded"), because(node.unknown_sender, "unknown-sender"),
                   because(node.over_limit + node.unremembered, "over-limit"),
                   because(node.misrouted, "misrouted"), because(link.unreadable, "unreadable"),
                   because(link.dropped, "no-room"), because(link.unsent, "unsent"),
                   because(link.refused, "refused")}),
          {"fusegrad_step_seconds",
           "Steps that sent replies, from reading to sending",
           MetricType::Histogram,
           {steps}},
          gauge("fusegrad_kept_pairs", "Estimates that wait for a gradient step", {sample(node.kept)}),
          gauge("fusegrad_tracks", "Tracks that the channels hold", {sample(node.tracks)}),
          gauge("fusegrad_connected", "Whether the broker is connected", {sample(link.connected ? 1 : 0)})};
}

}  // namespace fusegrad::service
