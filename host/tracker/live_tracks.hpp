#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "fusegrad/tracker.hpp"
#include "host/tracker/assigner.hpp"

namespace fusegrad::host {

inline constexpr const char* kNeedsProcessNoise =
    "`associate` needs `process_noise` here; `track` can learn it from a log";

/// Returns the operation as a live track runs it. Throws `std::invalid_argument` for settings that it cannot
/// have.
Operation live_operation(Operation track, double associate, const Tracking& tracking);

/// A tracker on the engine's arrays, with senders by number.
class LiveTracks {
 public:
  /// Makes a filter with room for the drifts of so many senders.
  using MakeFilter = std::function<ResumableFilter(int drifting_senders)>;

  LiveTracks(MakeFilter make_filter, bool drifts, const Motion& motion, double associate,
             const Tracking& tracking);

  [[nodiscard]] ResumableFilter& filter() { return table_.filter(); }
  [[nodiscard]] std::size_t size() const { return table_.size(); }

  /// For a message of the latest call
  [[nodiscard]] const TrackOf& track_of(std::size_t row) const { return tracks_[row]; }

  /// Fills in `Arrivals::count` and `track`.
  void add(Arrivals arrivals, std::span<const std::string_view> objects);

  [[nodiscard]] TrackStates at(double time);

  void write(ArchiveWriter& out) const;
  void read(ArchiveReader& in);

 private:
  void make_room_for_drifts();

  MakeFilter make_filter_;
  bool drifts_;
  bool has_ids_;
  TrackTable table_;
  std::unique_ptr<Assigner> assigner_;
  std::vector<Index> drifting_;  ///< The senders that have been seen to, in ascending order
  std::size_t room_ = 1;         ///< The filter has room for so many.
  std::vector<Index> order_;
  std::vector<TrackOf> tracks_;
};

}  // namespace fusegrad::host
