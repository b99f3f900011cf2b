#pragma once

#include <memory>
#include <span>

#include "host/tracker/track_table.hpp"

namespace fusegrad::host {

/// Gives each message to a track, and frees the tracks that have ended.
class Assigner {
 public:
  Assigner() = default;
  Assigner(const Assigner&) = delete;
  Assigner& operator=(const Assigner&) = delete;
  virtual ~Assigner() = default;

  /// `order` has the call's rows whose times are finite, in order of time.
  virtual void add(const Arrivals& arrivals, std::span<const Index> order,
                   std::span<const std::string_view> objects) = 0;

  virtual void write(ArchiveWriter& out) const = 0;
  /// After the table has been read
  virtual void read(ArchiveReader& in) = 0;
};

/// By the messages' own ids.
std::unique_ptr<Assigner> assigner_by_id(TrackTable& table);

/// By distance: each sender's messages of one time, a scan, go to the tracks together.
std::unique_ptr<Assigner> assigner_by_distance(TrackTable& table, double gate, const Motion& motion);

}  // namespace fusegrad::host
