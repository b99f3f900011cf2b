#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "host/tracker/nearby_tracks.hpp"

namespace fusegrad::host {

/// An object that turns sharply leaves its track's gate, and starts another track. When that one is
/// confirmed, it takes over the id of a track that fell silent as it began. This is what a restart is for a
/// track with ids.
///
/// Let s be the time that the young track took to be confirmed. The old one must have had its last two
/// messages within s of each other, and the last within s before the young one's first. The object must be
/// where the old track's could be, had its velocity changed as much as a new object's is uncertain.
class Handovers {
 public:
  Handovers(TrackTable& table, NearbyTracks& nearby, const std::vector<double>& limits,
            double initial_variance)
      : table_(table), nearby_(nearby), limits_(limits), initial_variance_(initial_variance) {}

  /// Looks for a predecessor of each of these tracks that has just been confirmed, at the open scan.
  void find(std::span<const Index> joined);
  /// Takes back what the last `find` did, since its scan has more messages.
  void undo();
  void forget() { heirs_.clear(); }

 private:
  struct Pair {
    double cost;
    Index young;
    Index old;
    std::size_t axes;
  };

  void add_trials(Index young);
  /// Sets `row_` to the track's newest message, as vague as so many seconds at an unknown velocity make it.
  void blur(const TrackTable::Track& track, double seconds);

  TrackTable& table_;
  NearbyTracks& nearby_;
  const std::vector<double>& limits_;
  double initial_variance_;
  std::vector<Index> heirs_;
  std::vector<Pair> pairs_;
  std::vector<Index> candidates_;
  std::vector<double> row_;
};

}  // namespace fusegrad::host
