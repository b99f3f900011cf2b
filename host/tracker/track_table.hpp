#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "fusegrad/associate.hpp"
#include "fusegrad/loss_node.hpp"
#include "fusegrad/resumable_filter.hpp"
#include "host/storage/archive.hpp"

namespace fusegrad::host {

/// A track holds at most so many messages for its lag, and a scene so many scans.
inline constexpr std::size_t kMostHeld = 10'000;

/// Which track a message has gone to, where the tracker finds them. Both numbers are −1 for none.
struct TrackOf {
  std::int64_t first = -1;  ///< The serial number of its first message
  std::int64_t id = -1;     ///< Equals `first`, unless the track has taken over an earlier one's id
  bool is_confirmed = false;
};

/// The messages of one call, and where their results go. Every message that a tracker gets has a serial
/// number.
struct Arrivals {
  std::span<const double> rows;
  std::span<const Index> sender;  ///< Empty if there is one
  std::uint64_t first_serial = 0;
  bool drops_repeats = false;
  Filtered out{};
  double* time = nullptr;
  TrackOf* track = nullptr;
  std::size_t count = 0;

  /// Returns the row of a message, if it came with this call.
  [[nodiscard]] std::optional<std::size_t> row_of(std::uint64_t serial) const {
    return serial - first_serial < count ? std::optional(serial - first_serial) : std::nullopt;
  }

  void set_status(std::uint64_t serial, Status status) const {
    if (const auto row = row_of(serial)) out.status[*row] = status;
  }
};

/// The live tracks, each with its recent history: a list of entries in order of time. An entry is a message
/// with the state after it. Entry 0 is final, and stands for all that came before.
class TrackTable {
 public:
  struct Track {
    bool is_live = false;
    Id object{};
    std::uint64_t founder = 0;  ///< The serial number of the message that started it
    std::uint64_t id = 0;       ///< The track's founder, or its predecessor's id
    std::uint64_t heard = 0;    ///< The highest serial number among its messages
    std::uint64_t dropped = 0;  ///< How many messages entry 0 stands for
    std::vector<double> values{};
    std::size_t first = 0;           ///< Where entry 0 is among the values
    std::size_t size = 0;            ///< The number of entries in the history
    double born = 0;                 ///< The time of that message
    Index predecessor = kUnmatched;  ///< The predecessor's place, until the handover is final
    bool has_heir = false;           ///< A track that has an heir has ended.
    // The last entry's time and age, which a scan would otherwise fetch from memory for every track
    double newest = -INFINITY;
    ResumableFilter::Age age{};
    std::size_t stale = 0;  ///< The first entry whose state must be computed, or 0

    [[nodiscard]] std::uint64_t messages() const { return dropped + size - 1; }
  };

  /// With `confirm` above 1, a track's first messages are `unconfirmed`.
  TrackTable(ResumableFilter filter, const Tracking& tracking, double max_age, int confirm);

  [[nodiscard]] ResumableFilter& filter() { return filter_; }
  /// Changes to a filter that has room for more drifts.
  void widen(ResumableFilter wider);

  /// Tracks are known by their places, of which some are free.
  [[nodiscard]] Index places() const { return static_cast<Index>(tracks_.size()); }
  [[nodiscard]] std::size_t size() const { return tracks_.size() - free_.size(); }
  [[nodiscard]] bool is_full() const { return size() >= most_tracks_; }
  [[nodiscard]] const Track& operator[](Index place) const { return tracks_[place]; }
  Index create(std::uint64_t founder, double time, std::string_view object = {});
  [[nodiscard]] bool is_confirmed(const Track& track) const { return track.messages() >= confirm_; }
  [[nodiscard]] bool is_just_confirmed(const Track& track) const { return track.messages() == confirm_; }
  void hand_over(Index old, Index young);
  void hand_back(Index young);
  void release(Index place);

  [[nodiscard]] const double* message(const Track& track, std::size_t entry) const {
    return &track.values[track.first + entry * width_ + 1];
  }
  [[nodiscard]] const double* state(const Track& track, std::size_t entry) const {
    return message(track, entry) + filter_.sizes().message;
  }
  /// Starts a track's last entry on its way into the cache.
  void prefetch(const Track& track) const {
    for (std::size_t at = 0; at < width_; at += 8) __builtin_prefetch(message(track, track.size - 1) + at);
  }
  [[nodiscard]] bool is_too_late(double time, double newest) const { return newest - time > lag_; }
  /// Whether nothing that is not too late at `now` can continue the track.
  [[nodiscard]] bool is_over(const Track& track, double now) const {
    return track.is_live && track.stale == 0 && now - track.newest > max_age_ + lag_;
  }

  /// Returns a time up to which no track is over.
  [[nodiscard]] double earliest_end() const;

  /// Puts a message in its place, and returns `ok`, `expired` or `superseded`. `update` computes the states.
  Status insert(Index place, std::uint64_t serial, const double* row, Index sender, bool drops_repeats);
  /// Takes back a track's newest message. No earlier state may rest on it.
  void retract(Index place);
  /// Filters what has changed, gives the results of the call's messages, and forgets what is final. A message
  /// with a fault of its own leaves its track. Returns the tracks that have changed.
  std::span<const Index> update(const Arrivals& arrivals);

  /// Returns the tracks that count at a time, oldest first.
  [[nodiscard]] std::vector<Index> live_at(double at) const;
  void predict(std::span<const Index> places, double at, const Filtered& out);

  void write(ArchiveWriter& out) const;
  void read(ArchiveReader& in);

 private:
  [[nodiscard]] double time(const Track& track, std::size_t entry) const {
    return message(track, entry)[ResumableFilter::kTime];
  }
  [[nodiscard]] double* entry_of(Track& track, std::size_t entry) const {
    return &track.values[track.first + entry * width_];
  }
  /// Returns how many entries are not after that time.
  [[nodiscard]] std::size_t entries_until(const Track& track, double at) const;
  /// Returns the first entry whose state rests on what comes at this position.
  [[nodiscard]] std::size_t first_to_change(const Track& track, std::size_t position) const;
  [[nodiscard]] bool is_a_repeat(const Track& track, std::size_t position, const double* row,
                                 Index sender) const;
  void take_results(Track& track, std::size_t first_result, const Filtered& found, const Arrivals& arrivals);
  void note_the_last(Track& track) const;
  void forget_the_final(Track& track) const;

  ResumableFilter filter_;
  std::size_t width_ = 0;  ///< The numbers in an entry: its serial number, its message and its state
  double lag_;
  double max_age_;
  std::size_t most_tracks_;
  std::uint64_t confirm_;
  std::vector<Track> tracks_;
  std::vector<Index> free_;
  std::vector<Index> changed_;
  std::vector<Index> updated_;
};

}  // namespace fusegrad::host
