#include "host/tracker/live_tracks.hpp"

#include <algorithm>
#include <cmath>

namespace fusegrad::host {
namespace {

/// A state has room for no more.
constexpr std::size_t kMostDrifting = 100;

}  // namespace

Operation live_operation(Operation track, double associate, const Tracking& tracking) {
  const auto require = [](bool holds, const char* cause) {
    if (!holds) throw std::invalid_argument(cause);
  };
  require(!track.motion.model.empty(), "a tracker needs a `motion`");
  require(tracking.lag >= 0 && std::isfinite(tracking.lag), "`lag` must be a time of 0 or more");
  require(tracking.confirm >= 1, "`confirm` must be 1 or more");
  require(tracking.max_tracks >= 1, "`max_tracks` must be 1 or more");
  require(associate >= 0 && associate < 1, "`associate` takes a probability between 0 and 1, such as 0.999");
  track.motion.smooth = false;
  if (associate == 0) return track;
  require(std::isfinite(track.motion.max_age),
          "`associate` needs `max_age`, the seconds of silence that end a track");
  require(std::isfinite(track.motion.initial_variance),
          "`associate` needs `initial_variance`, the square of the speed that a new object may have");
  track.motion.restart_after = 0;  // Deaths and births take the place of restarts.
  return track;
}

LiveTracks::LiveTracks(MakeFilter make_filter, bool drifts, const Motion& motion, double associate,
                       const Tracking& tracking)
    : make_filter_(std::move(make_filter)),
      drifts_(drifts),
      has_ids_(associate == 0),
      table_(make_filter_(drifts ? 1 : 0), tracking, motion.max_age, has_ids_ ? 1 : tracking.confirm),
      assigner_(has_ids_ ? assigner_by_id(table_) : assigner_by_distance(table_, associate, motion)) {}

void LiveTracks::make_room_for_drifts() {
  if (drifting_.size() <= room_) return;
  room_ = drifting_.size();
  table_.widen(make_filter_(static_cast<int>(room_)));
}

void LiveTracks::add(Arrivals arrivals, std::span<const std::string_view> objects) {
  const std::size_t width = filter().sizes().message;
  const auto time_of = [&](Index row) { return arrivals.rows[row * width + ResumableFilter::kTime]; };
  arrivals.count = arrivals.rows.size() / width;
  tracks_.assign(arrivals.count, {});
  arrivals.track = tracks_.data();
  order_.clear();
  for (Index row = 0; std::cmp_less(row, arrivals.count); ++row) {
    if (arrivals.time != nullptr) arrivals.time[row] = time_of(row);
    arrivals.out.status[row] = Status::not_finite;
    if (std::isfinite(time_of(row))) order_.push_back(row);
    if (!drifts_ || !(arrivals.rows[row * width + ResumableFilter::kDrift] > 0)) continue;
    const Index sender = arrivals.sender.empty() ? 0 : arrivals.sender[row];
    const auto place = std::ranges::lower_bound(drifting_, sender);
    if ((place == drifting_.end() || *place != sender) && drifting_.size() < kMostDrifting)
      drifting_.insert(place, sender);
  }
  make_room_for_drifts();
  if (!std::ranges::is_sorted(order_, {}, time_of)) std::ranges::stable_sort(order_, {}, time_of);
  assigner_->add(arrivals, order_, objects);
}

TrackStates LiveTracks::at(double time) {
  const std::vector<Index> live = table_.live_at(time);
  const std::size_t k = filter().sizes().k;
  TrackStates states{k,
                     {},
                     std::vector<Status>(live.size()),
                     std::vector<double>(live.size() * k),
                     std::vector<double>(live.size() * k * k)};
  for (const Index place : live)
    states.object.push_back(has_ids_ ? table_[place].object : std::to_string(table_[place].id));
  filter().show(
      live.size(), states.mean.data(), states.cov.data(), states.status.data(),
      [&](std::span<const double> /*rows*/, const Filtered& out) { table_.predict(live, time, out); });
  return states;
}

void LiveTracks::write(ArchiveWriter& out) const {
  out(drifting_);
  table_.write(out);
  assigner_->write(out);
}

void LiveTracks::read(ArchiveReader& in) {
  in(drifting_);
  if (drifting_.size() > (drifts_ ? kMostDrifting : 0)) refuse_as_damaged();
  make_room_for_drifts();
  table_.read(in);
  assigner_->read(in);
}

}  // namespace fusegrad::host
