#include "host/tracker/track_table.hpp"

#include <algorithm>
#include <cstring>
#include <ranges>

namespace fusegrad::host {
namespace {

using Filter = ResumableFilter;

std::size_t width_of(const Filter& filter) { return 1 + filter.sizes().message + filter.sizes().state; }

/// Copies one row of results, as far as both have the arrays.
void copy_result(const Filter::Sizes& sizes, const Filtered& from, std::size_t row, const Filtered& to,
                 std::size_t place) {
  const auto copy = [&](double* Filtered::* array, std::size_t width) {
    if (from.*array != nullptr && to.*array != nullptr)
      std::copy_n(from.*array + row * width, width, to.*array + place * width);
  };
  to.status[place] = from.status[row];
  copy(&Filtered::cost, 1);
  copy(&Filtered::mean, sizes.k);
  copy(&Filtered::cov, sizes.k * sizes.k);
  copy(&Filtered::grad_mean, sizes.d);
  copy(&Filtered::grad_cov, sizes.d * sizes.d);
  copy(&Filtered::grad_time, 1);
}

}  // namespace

TrackTable::TrackTable(ResumableFilter filter, const Tracking& tracking, double max_age, int confirm)
    : filter_(std::move(filter)),
      width_(width_of(filter_)),
      lag_(tracking.lag),
      max_age_(max_age),
      most_tracks_(tracking.max_tracks),
      confirm_(confirm) {}

void TrackTable::widen(ResumableFilter wider) {
  const std::size_t width = width_of(wider);
  const std::size_t head = width - wider.sizes().state;
  for (Track& track : tracks_) {
    std::vector<double> values(track.size * width);
    for (std::size_t entry = 0; entry < track.size; ++entry) {
      double* into = std::copy_n(entry_of(track, entry), head, &values[entry * width]);
      wider.adopt(filter_, state(track, entry), into);
    }
    std::tie(track.values, track.first) = std::pair(std::move(values), 0);
  }
  filter_ = std::move(wider);
  width_ = width;
}

Index TrackTable::create(std::uint64_t founder, double time, std::string_view object) {
  const Index place = free_.empty() ? places() : free_.back();
  free_.empty() ? void(tracks_.emplace_back()) : free_.pop_back();
  Track& track = tracks_[place];
  track.values.reserve(3 * width_);
  track.values.assign(width_, 0);
  track = {true, Id(object), founder, founder, founder, 0, std::move(track.values), 0, 1, time};
  track.values[1 + Filter::kTime] = -INFINITY;
  std::copy_n(filter_.fresh(), filter_.sizes().state, &track.values[1 + filter_.sizes().message]);
  return place;
}

void TrackTable::release(Index place) {
  tracks_[place] = {};
  free_.push_back(place);
}

void TrackTable::hand_over(Index old, Index young) {
  tracks_[old].has_heir = true;
  tracks_[young].predecessor = old;
  tracks_[young].id = tracks_[old].id;
}

void TrackTable::hand_back(Index young) {
  Track& track = tracks_[young];
  if (track.predecessor != kUnmatched) tracks_[std::exchange(track.predecessor, kUnmatched)].has_heir = false;
  track.id = track.founder;
}

double TrackTable::earliest_end() const {
  double earliest = INFINITY;
  for (const Track& track : tracks_) earliest = track.is_live ? std::min(earliest, track.newest) : earliest;
  return earliest + max_age_ + lag_;
}

std::size_t TrackTable::entries_until(const Track& track, double at) const {
  if (at >= track.newest) return track.size;
  const auto entries = std::views::iota(std::size_t{0}, track.size);
  return *std::ranges::upper_bound(entries, at, {}, [&](std::size_t entry) { return time(track, entry); });
}

std::size_t TrackTable::first_to_change(const Track& track, std::size_t position) const {
  std::size_t first = position;
  while (first > 1 && Filter::pending(state(track, first - 1)) > static_cast<double>(position - first))
    --first;
  return first;
}

bool TrackTable::is_a_repeat(const Track& track, std::size_t position, const double* row,
                             Index sender) const {
  const std::size_t numbers = (filter_.sizes().message - Filter::kMean) * sizeof(double);
  for (; position > 0 && time(track, position - 1) == row[Filter::kTime]; --position) {
    const double* other = message(track, position - 1);
    if (other[Filter::kSender] == sender &&
        std::memcmp(other + Filter::kMean, row + Filter::kMean, numbers) == 0)
      return true;
  }
  return false;
}

Status TrackTable::insert(Index place, std::uint64_t serial, const double* row, Index sender,
                          bool drops_repeats) {
  Track& track = tracks_[place];
  const std::size_t position = entries_until(track, row[Filter::kTime]);
  if (position == 0 || is_too_late(row[Filter::kTime], track.newest)) return Status::expired;
  if (drops_repeats && is_a_repeat(track, position, row, sender)) return Status::superseded;

  if (track.stale == 0) changed_.push_back(place);
  if (track.stale == 0 || position < track.stale) track.stale = first_to_change(track, position);
  const std::size_t used = track.size++ * width_;
  if (track.first + used + width_ > track.values.size()) {
    if (track.first > 0) std::copy_n(&track.values[track.first], used, track.values.begin());
    track.first = 0;
    if (const std::size_t room = (track.size + track.size / 4) * width_; room > track.values.size())
      track.values.resize(room);
  }
  double* entry = entry_of(track, position);
  std::copy_backward(entry, entry_of(track, track.size - 1), entry_of(track, track.size - 1) + width_);
  entry[0] = static_cast<double>(serial);
  std::copy_n(row, filter_.sizes().message, entry + 1);
  entry[1 + Filter::kSender] = sender;
  track.newest = std::max(track.newest, row[Filter::kTime]);
  track.heard = std::max(track.heard, serial);
  return Status::ok;
}

void TrackTable::retract(Index place) {
  Track& track = tracks_[place];
  if (is_just_confirmed(track)) hand_back(place);
  --track.size;
  track.messages() == 0 ? release(place) : note_the_last(track);
}

void TrackTable::note_the_last(Track& track) const {
  track.newest = time(track, track.size - 1);
  track.age = filter_.age_of(state(track, track.size - 1));
}

std::span<const Index> TrackTable::update(const Arrivals& arrivals) {
  std::swap(changed_, updated_);
  changed_.clear();
  filter_.clear();
  for (const Index place : updated_) {
    const Track& track = tracks_[place];
    filter_.begin_stretch(state(track, track.stale - 1));
    for (std::size_t entry = track.stale; entry < track.size; ++entry)
      filter_.add_message(message(track, entry));
  }
  const Filtered& found = filter_.run(Filter::Mode::update);
  for (std::size_t result = 0; const Index place : updated_) {
    Track& track = tracks_[place];
    take_results(track, std::exchange(result, result + track.size - track.stale), found, arrivals);
    forget_the_final(track);
  }
  return updated_;
}

void TrackTable::take_results(Track& track, std::size_t first_result, const Filtered& found,
                              const Arrivals& arrivals) {
  const Filter::Sizes& sizes = filter_.sizes();
  std::size_t kept = track.stale;
  for (std::size_t entry = track.stale, result = first_result; entry < track.size; ++entry, ++result) {
    const bool stays = !filter_.has_own_fault(result);
    if (const auto row = arrivals.row_of(static_cast<std::uint64_t>(*entry_of(track, entry)))) {
      copy_result(sizes, found, result, arrivals.out, *row);
      arrivals.track[*row] = {static_cast<std::int64_t>(track.founder), static_cast<std::int64_t>(track.id),
                              track.dropped + kept >= confirm_};
    }
    if (!stays) continue;
    if (kept != entry) std::copy_n(entry_of(track, entry), 1 + sizes.message, entry_of(track, kept));
    std::copy_n(filter_.state_after(result), sizes.state, entry_of(track, kept++) + 1 + sizes.message);
  }
  track.size = kept;
  track.stale = 0;
  note_the_last(track);
}

void TrackTable::forget_the_final(Track& track) const {
  const double latest = track.newest;
  std::size_t open = 1;
  while (open < track.size && is_too_late(time(track, open), latest)) ++open;
  const std::size_t count =
      std::max(first_to_change(track, open), track.size - std::min(track.size, kMostHeld)) - 1;
  track.first += count * width_;
  track.size -= count;
  track.dropped += count;
  if (track.values.size() <= 8 * (track.size + 8) * width_) return;
  track.values = {entry_of(track, 0), entry_of(track, 0) + track.size * width_};
  track.values.shrink_to_fit();
  track.first = 0;
}

std::vector<Index> TrackTable::live_at(double at) const {
  std::vector<std::pair<std::uint64_t, Index>> live;
  for (Index place = 0; place < places(); ++place) {
    const Track& track = tracks_[place];
    if (!track.is_live || !is_confirmed(track) || track.has_heir) continue;
    const std::size_t entries = entries_until(track, at);
    const auto age = [&] {
      return entries == track.size ? track.age : filter_.age_of(state(track, entries - 1));
    };
    if (entries == 0 || (track.dropped + entries > 1 && !age().has_ended(at)))
      live.emplace_back(track.id, place);
  }
  std::ranges::sort(live);
  std::vector<Index> ordered(live.size());
  std::ranges::copy(live | std::views::values, ordered.begin());
  return ordered;
}

void TrackTable::predict(std::span<const Index> places, double at, const Filtered& out) {
  std::vector<double> blank(filter_.sizes().message);
  filter_.write_blank(at, blank.data());
  filter_.clear();
  for (const Index place : places) {
    filter_.begin_stretch(
        state(tracks_[place], std::max<std::size_t>(entries_until(tracks_[place], at), 1) - 1));
    filter_.add_message(blank.data());
  }
  const Filtered& found = filter_.run(Filter::Mode::predict);
  for (std::size_t row = 0; row < places.size(); ++row) {
    copy_result(filter_.sizes(), found, row, out, row);
    if (entries_until(tracks_[places[row]], at) == 0) out.status[row] = Status::expired;
  }
}

void TrackTable::write(ArchiveWriter& out) const {
  out(free_, std::uint64_t{tracks_.size()});
  for (const Track& track : tracks_) {
    out(track.is_live);
    if (!track.is_live) continue;
    const double* first = &track.values[track.first];
    out(track.object, track.founder, track.id, track.heard, track.dropped, track.born, track.predecessor,
        track.has_heir, std::vector(first, first + track.size * width_));
  }
}

void TrackTable::read(ArchiveReader& in) {
  in(free_);
  std::vector<Index> unused;
  for (auto left = in.get<std::uint64_t>(); left > 0; --left) {
    Track& track = tracks_.emplace_back();
    in(track.is_live);
    if (!track.is_live) {
      unused.push_back(places() - 1);
      continue;
    }
    in(track.object, track.founder, track.id, track.heard, track.dropped, track.born, track.predecessor,
       track.has_heir, track.values);
    track.size = track.values.size() / width_;
    if (track.size == 0 || track.values.size() % width_ != 0) refuse_as_damaged();
    note_the_last(track);
    for (std::size_t entry = 0; entry < track.size; ++entry) {
      const bool is_in_order = time(track, entry) >= (entry > 0 ? time(track, entry - 1) : -INFINITY);
      const bool has_a_serial = *entry_of(track, entry) >= 0 && *entry_of(track, entry) < 0x1p53;
      if (!is_in_order || !has_a_serial) refuse_as_damaged();
    }
  }
  std::vector<Index> listed = free_;
  std::ranges::sort(listed);
  const auto has_no_place = [&](const Track& track) {
    return track.predecessor < kUnmatched || track.predecessor >= places();
  };
  if (listed != unused || std::ranges::any_of(tracks_, has_no_place)) refuse_as_damaged();
}

}  // namespace fusegrad::host
