#pragma once

#include <chrono>
#include <cmath>
#include <span>
#include <vector>

#include "fusegrad/tracker.hpp"
#include "host/tracker/saved_settings.hpp"

namespace fusegrad::host {

TrackerOptions tracker_options(const ChannelCost& cost);

/// The tracks of one channel. Only the thread that steps the node may change them.
class ChannelTracker {
 public:
  using Time = std::chrono::steady_clock::time_point;

  ChannelTracker(Channel its_channel, const TrackerOptions& options, const Runtime& runtime)
      : channel(std::move(its_channel)), settings(save_settings(options)), tracker(options, runtime) {}

  const Channel channel;
  const SavedSettings settings;
  Tracker tracker;

  /// Lists a message for the next `run`, and returns `ok`. Or it returns why the tracker is not to see it.
  Status enlist(const MessageBatch& messages, Index row, Time now);
  [[nodiscard]] std::span<const Index> rows() const { return rows_; }
  /// Whether the tracks have been dropped since the last `forget_rows`.
  [[nodiscard]] bool was_cleared() const { return was_cleared_; }
  void forget_rows();

  void run(const MessageBatch& messages, Time now);
  /// Takes in messages that it has answered before.
  void replay(const MessageBatch& messages);
  /// Gives the result of the message that was listed at this position.
  void fill(ReplyView& reply, std::size_t position, bool with_state) const;

 private:
  std::vector<Index> rows_;
  const TrackUpdates* updates_ = nullptr;  ///< Null if the tracker refused the messages' dimension
  bool was_cleared_ = false;
  double clock_ = NAN;  ///< The time of the latest message that was used
  Time heard_{};        ///< When that was
};

}  // namespace fusegrad::host
