#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "host/association/neighbourhoods.hpp"
#include "host/tracker/track_table.hpp"

namespace fusegrad::host {

/// Finds the tracks that a message may belong to, without trying them all.
///
/// For a large scan it predicts every track. Where messages come a few at a time, a track's box covers its
/// path over a stretch of time, so that one index serves many scans.
class NearbyTracks {
 public:
  /// `limit` is the largest NIS that passes the gate. `moves_straight` says that a prediction stays near the
  /// line between an earlier and a later one.
  NearbyTracks(TrackTable& table, double limit, bool moves_straight)
      : table_(table), limit_(limit), moves_straight_(moves_straight) {}

  /// Makes the index hold for a scan of so many messages. Returns whether it has looked at every track.
  bool open(double time, std::size_t messages);
  /// The next `open` takes in the tracks' new states.
  void note_changes(std::span<const Index> places) {
    changed_.insert(changed_.end(), places.begin(), places.end());
  }
  void forget() { index_.reset(); }

  /// Appends places, of which some may have no live track.
  void find(const double* message, std::vector<Index>& places);

 private:
  void rebuild(double time, std::size_t messages);
  /// Sets `boxes_` to an estimate for each track, which covers it from that time until `until_`.
  void cover(std::span<const Index> places, double time);
  void predict(std::span<const Index> places, double time, EstimateColumns& boxes);

  TrackTable& table_;
  double limit_;
  bool moves_straight_;
  std::unique_ptr<Neighbourhoods> index_;
  double from_ = -INFINITY;
  double until_ = -INFINITY;
  std::size_t served_ = 0;  ///< Messages since `from_`
  std::size_t found_ = 0;   ///< Their candidates
  std::vector<Index> changed_;
  EstimateColumns boxes_;
  EstimateColumns later_;
  std::vector<double> row_;
};

}  // namespace fusegrad::host
