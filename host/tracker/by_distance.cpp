/// Global nearest neighbours. A late scan takes back the scans after it, and all are assigned again.
#include <algorithm>
#include <deque>
#include <functional>
#include <unordered_set>

#include "host/arrays/chi_squared.hpp"
#include "host/association/assignment.hpp"
#include "host/tracker/assigner.hpp"
#include "host/tracker/handovers.hpp"

namespace fusegrad::host {
namespace {

using Filter = ResumableFilter;

/// One sender's messages of one time.
struct Scan {
  double time = 0;
  Index sender = 0;
  std::vector<double> rows{};
  std::vector<std::uint64_t> serial{};
  std::vector<Index> track{};  ///< For each assigned message: its track's place, or `kUnmatched`
  std::unordered_set<std::size_t> hashes{};  ///< The first rows' hashes, once repeats are looked for
  std::size_t hashed = 0;
};

void each_field(auto& archive, Scan& scan) {
  archive(scan.time, scan.sender, scan.rows, scan.serial, scan.track);
}

class ByDistance final : public Assigner {
 public:
  ByDistance(TrackTable& table, double gate, const Motion& motion)
      : table_(table),
        width_(table.filter().sizes().message),
        limits_(gate_limits(gate, table.filter().sizes().d)),
        nearby_(table, limits_.back(), motion.model == "constant-velocity" || motion.model == "random-walk"),
        handovers_(table, nearby_, limits_, motion.initial_variance) {}

  void add(const Arrivals& arrivals, std::span<const Index> order,
           std::span<const std::string_view> /*objects*/) override {
    std::size_t first_changed = scans_.size();
    for (const Index row : order) {
      const double* message = &arrivals.rows[row * width_];
      if (table_.is_too_late(message[Filter::kTime], newest_) || message[Filter::kTime] <= final_until_) {
        arrivals.out.status[row] = Status::expired;
        continue;
      }
      const std::size_t at =
          scan_for(message[Filter::kTime], arrivals.sender.empty() ? 0 : arrivals.sender[row]);
      Scan& scan = scans_[at];
      if (arrivals.drops_repeats && is_a_repeat(scan, message)) {
        arrivals.out.status[row] = Status::superseded;
        continue;
      }
      scan.rows.insert(scan.rows.end(), message, message + width_);
      scan.serial.push_back(arrivals.first_serial + row);
      first_changed = std::min(first_changed, at);
    }
    if (first_changed < scans_.size()) assign_from(first_changed, arrivals);
  }

  void write(ArchiveWriter& out) const override { out(newest_, final_until_, scans_); }

  void read(ArchiveReader& in) override {
    in(newest_, final_until_, scans_);
    std::vector<std::size_t> entries(table_.places());
    double time = -INFINITY;
    for (const Scan& scan : scans_) {
      const std::size_t count = scan.serial.size();
      if (scan.rows.size() != count * width_ || scan.track.size() != count || !(scan.time >= time))
        refuse_as_damaged();
      time = scan.time;
      for (const Index place : scan.track) {
        if (place == kUnmatched) continue;
        if (place < 0 || place >= table_.places() || ++entries[place] >= table_[place].size)
          refuse_as_damaged();
      }
    }
  }

 private:
  /// Returns the position of a scan, which is new if need be. Those of one time are in order of arrival.
  std::size_t scan_for(double time, Index sender) {
    const auto end = scans_.empty() || time >= scans_.back().time
                         ? scans_.end()
                         : std::ranges::upper_bound(scans_, time, {}, &Scan::time);
    for (std::size_t at = end - scans_.begin(); at > 0 && scans_[at - 1].time == time; --at) {
      if (scans_[at - 1].sender == sender) return at - 1;
    }
    const auto added = scans_.insert(end, {time, sender});
    return added - scans_.begin();
  }

  bool is_a_repeat(Scan& scan, const double* message) const {
    const auto hash = [&](const double* row) {
      return std::hash<std::string_view>()({reinterpret_cast<const char*>(row), width_ * sizeof(double)});
    };
    for (; scan.hashed < scan.serial.size(); ++scan.hashed)
      scan.hashes.insert(hash(&scan.rows[scan.hashed * width_]));
    return scan.hashes.contains(hash(message));
  }

  void assign_from(std::size_t first, const Arrivals& arrivals) {
    const auto is_assigned = [](const Scan& scan) { return !scan.track.empty(); };
    const auto later = scans_.begin() + static_cast<std::ptrdiff_t>(first) + 1;
    const bool continues =
        is_open_ && is_assigned(later[-1]) && std::none_of(later, scans_.end(), is_assigned);
    for (std::size_t at = scans_.size(); !continues && at-- > first;) {
      if (is_assigned(scans_[at])) nearby_.forget();
      for (const Index place : std::exchange(scans_[at].track, {})) {
        if (place != kUnmatched) table_.retract(place);
      }
    }
    for (std::size_t at = first; at < scans_.size(); ++at) {
      Scan& scan = scans_[at];
      is_assigned(scan) ? handovers_.undo() : open(scan);
      add_pairs(scan, arrivals);
      apply(scan, host::assign(pairs_, 0), arrivals);
      hand_over(scan, arrivals);
      if (std::ranges::count(scan.track, kUnmatched) < std::ssize(scan.track))
        newest_ = std::max(newest_, scan.time);
      at -= forget_the_final(at);
    }
    // A scan of faulty messages may have any time.
    for (; !scans_.empty() && scans_.back().time > newest_; scans_.pop_back()) is_open_ = false;
  }

  /// Drops some of the first scans, up to that one, and returns how many.
  std::size_t forget_the_final(std::size_t most) {
    std::size_t count = 0;
    for (; count < most; ++count, scans_.pop_front()) {
      if (!table_.is_too_late(scans_.front().time, newest_) && most - count + 2 < kMostHeld) break;
      final_until_ = scans_.front().time;
    }
    return count;
  }

  void open(const Scan& scan) {
    if (nearby_.open(scan.time, scan.serial.size())) sweep(newest_);
    pairs_.columns = 0;
    pairs_.starts.resize(1);
    pairs_.pairs.clear();
    for (const Index place : columns_) column_of_[place] = kUnmatched;
    for (const Index place : joined_) has_joined_[place] = false;
    columns_.clear();
    joined_.clear();
    handovers_.forget();
    tried_ = 0;
    is_open_ = true;
  }

  /// A track that a held scan has a message in stays, so that the scan can be taken back.
  void sweep(double now) {
    for (Index place = 0; place < table_.places(); ++place) {
      const TrackTable::Track& track = table_[place];
      if (table_.is_over(track, now) && track.newest < scans_.front().time) table_.release(place);
    }
  }

  /// Returns a track's state before the open scan, or null if it was not live then.
  [[nodiscard]] const double* state_before(Index place, double time) const {
    const TrackTable::Track& track = table_[place];
    const std::size_t joined = has_joined_[place] ? 1 : 0;
    if (!track.is_live || track.has_heir || track.messages() == joined) return nullptr;
    const double* state = table_.state(track, track.size - 1 - joined);
    return (joined > 0 ? table_.filter().age_of(state) : track.age).has_ended(time) ? nullptr : state;
  }

  /// Adds a row of `pairs_` for each message that has none yet.
  void add_pairs(Scan& scan, const Arrivals& arrivals) {
    constexpr std::size_t kPairsAtOnce = 512;  // So many pairs stay in the cache.
    column_of_.resize(table_.places(), kUnmatched);
    has_joined_.resize(table_.places());
    Filter& filter = table_.filter();
    for (std::size_t row = pairs_.starts.size() - 1; row < scan.serial.size();) {
      filter.clear();
      candidates_.clear();
      ends_.clear();
      for (; row < scan.serial.size() && candidates_.size() < kPairsAtOnce; ++row) {
        const bool has_room = tried_ <= kMostPairs + 32 * row;
        scan.track.push_back(has_room ? kUnmatched : kRefused);
        if (has_room) add_candidates(scan, row);
        if (!has_room) arrivals.set_status(scan.serial[row], Status::over_limit);
        ends_.push_back(candidates_.size());
      }
      const Filtered& found = filter.run(Filter::Mode::trial);
      for (std::size_t begin = 0; const std::size_t end : ends_)
        add_row(found, std::exchange(begin, end), end, &scan.rows[(pairs_.starts.size() - 1) * width_]);
    }
  }

  void add_candidates(Scan& scan, std::size_t row) {
    double* message = &scan.rows[row * width_];
    const auto first = std::ssize(candidates_);
    nearby_.find(message, candidates_);
    candidates_.erase(std::remove_if(candidates_.begin() + first, candidates_.end(),
                                     [&](Index place) { return state_before(place, scan.time) == nullptr; }),
                      candidates_.end());
    const double given = std::exchange(message[Filter::kSender], scan.sender);
    for (const Index place : std::span(candidates_).subspan(first)) {
      table_.filter().begin_stretch(state_before(place, scan.time));
      table_.filter().add_message(message);
      ++tried_;
    }
    message[Filter::kSender] = given;
  }

  /// A young track may be clutter, or a second track of an object. So a track's prior odds for a message go
  /// by its number of messages, up to some. This is their negative logarithm.
  [[nodiscard]] double doubt_of(Index place) const {
    constexpr std::uint64_t kEstablished = 20;
    const std::uint64_t messages = table_[place].messages() - (has_joined_[place] ? 1 : 0);
    return messages < kEstablished ? std::log(kEstablished / static_cast<double>(messages)) : 0;
  }

  /// A pair's cost is its innovation's, and that doubt. As in `Matcher`, leaving the message out costs as
  /// much as its vaguest candidate would at 1.5 times the gate. That is taken off, so that it costs 0.
  void add_row(const Filtered& found, std::size_t begin, std::size_t end, const double* message) {
    const std::size_t axes = table_.filter().measured_axes(message);
    double unmatched = -INFINITY;
    for (std::size_t pair = begin; pair < end && axes > 0; ++pair) {
      const double nis = table_.filter().nis(pair);
      if (found.status[pair] != Status::ok || !(nis <= limits_[axes])) continue;
      Index& column = column_of_[candidates_[pair]];
      if (column == kUnmatched) {
        column = static_cast<Index>(pairs_.columns++);
        columns_.push_back(candidates_[pair]);
      }
      const double cost = found.cost[pair] + doubt_of(candidates_[pair]);
      pairs_.pairs.push_back({column, cost});
      unmatched = std::max(unmatched, cost + (1.5 * limits_[axes] - nis) / 2);
    }
    for (auto& pair : std::span(pairs_.pairs).subspan(pairs_.starts.back())) pair.cost -= unmatched;
    pairs_.end_row();
  }

  /// Moves each message whose track has changed.
  void apply(Scan& scan, const std::vector<Index>& matches, const Arrivals& arrivals) {
    moving_.clear();
    for (std::size_t row = 0; row < matches.size(); ++row) {
      Index& place = scan.track[row];
      const bool was_refused = std::exchange(place, std::max(place, kUnmatched)) == kRefused;
      const bool stays =
          place != kUnmatched && (matches[row] != kUnmatched ? place == columns_[matches[row]]
                                                             : table_[place].founder == scan.serial[row]);
      if (stays || was_refused) continue;
      moving_.push_back(row);
      if (place != kUnmatched) leave(place);
    }
    bool has_swept = false;
    for (const std::size_t row : moving_) {
      const bool is_new = matches[row] == kUnmatched;
      if (is_new && table_.is_full() && !std::exchange(has_swept, true)) sweep(scan.time);
      if (is_new && table_.is_full()) {
        arrivals.set_status(scan.serial[row], Status::over_limit);
        continue;
      }
      join(scan, row, is_new ? table_.create(scan.serial[row], scan.time) : columns_[matches[row]]);
    }
    nearby_.note_changes(table_.update(arrivals));
    for (const std::size_t row : moving_) {
      Index& place = scan.track[row];
      if (place == kUnmatched || matches[row] != kUnmatched ||
          (table_[place].messages() > 0 && !table_[place].age.has_ended(scan.time)))
        continue;
      has_joined_[place] = false;
      table_.release(std::exchange(place, kUnmatched));
    }
  }

  void hand_over(const Scan& scan, const Arrivals& arrivals) {
    handovers_.find(scan.track);
    for (std::size_t at = 0; at < scan.track.size(); ++at) {
      const auto row = arrivals.row_of(scan.serial[at]);
      if (row && scan.track[at] != kUnmatched)
        arrivals.track[*row].id = static_cast<std::int64_t>(table_[scan.track[at]].id);
    }
  }

  void join(Scan& scan, std::size_t row, Index place) {
    table_.insert(place, scan.serial[row], &scan.rows[row * width_], scan.sender, false);
    has_joined_.resize(table_.places());
    has_joined_[place] = true;
    joined_.push_back(scan.track[row] = place);
  }

  void leave(Index& place) {
    has_joined_[place] = false;
    table_.retract(std::exchange(place, kUnmatched));
  }

  static constexpr Index kRefused = -2;

  TrackTable& table_;
  std::size_t width_;
  std::vector<double> limits_;
  NearbyTracks nearby_;
  Handovers handovers_;
  std::deque<Scan> scans_;
  double newest_ = -INFINITY;       ///< The time of the newest scan that has a track
  double final_until_ = -INFINITY;  ///< The time of the last scan that was dropped

  // What is kept of the last scan that was assigned. More of its messages then need only their own pairs.
  bool is_open_ = false;
  SparseCosts pairs_;
  std::vector<Index> columns_;  ///< The place of each column's track
  std::vector<Index> column_of_;
  std::vector<Index> joined_;
  std::vector<bool> has_joined_;
  std::size_t tried_ = 0;

  std::vector<Index> candidates_;
  std::vector<std::size_t> ends_;
  std::vector<std::size_t> moving_;
};

}  // namespace

std::unique_ptr<Assigner> assigner_by_distance(TrackTable& table, double gate, const Motion& motion) {
  return std::make_unique<ByDistance>(table, gate, motion);
}

}  // namespace fusegrad::host
