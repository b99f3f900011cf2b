#include "host/node/channel_tracker.hpp"

#include <algorithm>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/estimate_view.hpp"

namespace fusegrad::host {

TrackerOptions tracker_options(const ChannelCost& cost) {
  return {.steps = cost.steps ? *cost.steps : ChannelSteps(),
          .sensors = cost.sensors,
          .tracking = cost.tracking,
          .associate = cost.associate};
}

/// One message from far in the future would make all the others too late. So while a channel is in use, a
/// time that is far from its own is refused. After a silence any time will do, and one far back ends the
/// tracks.
Status ChannelTracker::enlist(const MessageBatch& messages, Index row, Time now) {
  constexpr double kFarSeconds = 3600;
  constexpr std::chrono::seconds kSilence(30);
  const TrackerOptions& options = tracker.options();
  const double time = messages.time[row] / options.steps.ticks_in_a_second;
  if (std::isnan(clock_) && std::isfinite(time)) std::tie(clock_, heard_) = std::pair(time, now - kSilence);
  const bool is_far = std::isfinite(time) && std::abs(time - clock_) > kFarSeconds + options.tracking.lag;
  if (is_far && (now - heard_ < kSilence || !rows_.empty())) return Status::expired;
  if (is_far && time < clock_) {
    tracker.clear();
    was_cleared_ = true;
  }
  if (std::isfinite(time)) clock_ = time;
  rows_.push_back(row);
  return Status::ok;
}

void ChannelTracker::forget_rows() {
  rows_.clear();
  was_cleared_ = false;
}

void ChannelTracker::run(const MessageBatch& messages, Time now) {
  try {
    updates_ = &tracker.add(messages, rows_);
  } catch (const std::invalid_argument&) {
    updates_ = nullptr;
    return;
  }
  if (std::ranges::any_of(updates_->time, [](double time) { return !std::isnan(time); })) heard_ = now;
}

void ChannelTracker::replay(const MessageBatch& messages) {
  rows_ = counting(messages.size());
  run(messages, {});
  forget_rows();
}

void ChannelTracker::fill(ReplyView& reply, std::size_t position, bool with_state) const {
  reply.status = updates_ != nullptr ? updates_->status[position] : Status::dimension_mismatch;
  if (updates_ == nullptr || reply.status != Status::ok) return;
  const std::size_t d = updates_->message_dim;
  const std::size_t k = updates_->dim;
  reply.cost = updates_->cost[position];
  reply.grad_mean = row_of(updates_->grad_mean, position, d);
  reply.grad_cov = row_of(updates_->grad_cov, position, d * d);
  reply.grad_time = updates_->grad_time[position];
  if (!with_state) return;
  reply.fused_object = updates_->object[position];
  reply.fused_mean = row_of(updates_->mean, position, k);
  reply.fused_cov = row_of(updates_->cov, position, k * k);
  reply.fused_time = updates_->time[position];
}

}  // namespace fusegrad::host
