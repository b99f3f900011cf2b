#include "host/tracker/nearby_tracks.hpp"

#include <algorithm>
#include <cmath>

namespace fusegrad::host {

bool NearbyTracks::open(double time, std::size_t messages) {
  const std::size_t tracks = table_.size();
  const bool is_worn = served_ > tracks / 2 || found_ > 4 * (tracks + served_);
  const bool rebuilds = !index_ || time < from_ || time > until_ || is_worn;
  if (rebuilds) {
    rebuild(time, messages);
  } else {
    std::erase_if(changed_, [&](Index place) { return !table_[place].is_live; });
    cover(changed_, time);
  }
  const std::size_t d = table_.filter().sizes().d;
  for (std::size_t row = 0; const Index place : changed_) {
    index_->place(place, 0, {row_of(boxes_.mean, row, d), row_of(boxes_.cov, row, d * d)});
    ++row;
  }
  changed_.clear();
  served_ += messages;
  return rebuilds;
}

void NearbyTracks::rebuild(double time, std::size_t messages) {
  // The new index lasts for as long as it took a quarter of the tracks to get a message.
  const double share = static_cast<double>(table_.size()) / 4 / static_cast<double>(served_ + messages);
  const bool lasts = moves_straight_ && index_ && time > from_ && 16 * messages < table_.size();
  until_ = lasts ? time + (time - from_) * std::min(share, 2.0) : time;
  from_ = time;
  served_ = found_ = 0;
  changed_.clear();
  for (Index place = 0; place < table_.places(); ++place) {
    const TrackTable::Track& track = table_[place];
    if (track.is_live && !track.age.has_ended(time)) changed_.push_back(place);
  }
  cover(changed_, time);
  std::vector<int> unusable;
  for (int axis = 0; const int place : table_.filter().places()) {
    if (place < 0) unusable.push_back(axis);
    ++axis;
  }
  index_ = std::make_unique<Neighbourhoods>(boxes_, table_.filter().sizes().d, unusable, limit_);
}

/// A track that ends sooner is predicted to its end.
void NearbyTracks::predict(std::span<const Index> places, double time, EstimateColumns& boxes) {
  ResumableFilter& filter = table_.filter();
  const auto [d, k, message, state_size] = filter.sizes();
  row_.resize(message);
  filter.write_blank(time, row_.data());
  filter.clear();
  for (std::size_t ahead = 8; const Index place : places) {
    if (ahead < places.size()) table_.prefetch(table_[places[ahead++]]);
    const double* state = table_.state(table_[place], table_[place].size - 1);
    row_[ResumableFilter::kTime] = std::min(time, table_[place].age.end());
    filter.begin_stretch(state);
    filter.add_message(row_.data());
  }
  const Filtered& found = filter.run(ResumableFilter::Mode::predict);
  boxes.mean.assign(places.size() * d, 0);
  boxes.cov.assign(places.size() * d * d, 0);
  for (std::size_t row = 0; row < places.size(); ++row) {
    for (std::size_t at = row * d; const int axis : filter.places()) {
      const bool is_known = axis >= 0 && found.status[row] == Status::ok;
      boxes.mean[at] = is_known ? found.mean[row * k + axis] : 0;
      boxes.cov[at * d + (at - row * d)] = is_known ? found.cov[(row * k + axis) * k + axis] : INFINITY;
      ++at;
    }
  }
}

void NearbyTracks::cover(std::span<const Index> places, double time) {
  predict(places, time, boxes_);
  if (until_ == time) return;
  predict(places, until_, later_);
  const std::size_t d = table_.filter().sizes().d;
  for (std::size_t row = 0; row < places.size(); ++row)
    cover_too({row_of(later_.mean, row, d), row_of(later_.cov, row, d * d)}, limit_, boxes_, row);
}

/// The track may have learnt a drift of several σ, so a message that has one reaches further.
void NearbyTracks::find(const double* message, std::vector<Index>& places) {
  const std::size_t d = table_.filter().sizes().d;
  const double* mean = message + ResumableFilter::kMean;
  row_.assign(mean, mean + d * (d + 1));
  for (std::size_t axis = 0; axis < d; ++axis) {
    double& variance = row_[d + axis * (d + 1)];
    if (!(variance >= 0)) return;
    if (variance >= 1e300) std::tie(row_[axis], variance) = std::pair(0, INFINITY);
    if (!std::isfinite(row_[axis])) return;
    variance *= message[ResumableFilter::kDrift] > 0 ? 9 : 1;
  }
  const std::size_t before = places.size();
  index_->find(0, {std::span(row_).first(d), std::span(row_).subspan(d)}, places);
  found_ += places.size() - before;
}

}  // namespace fusegrad::host
