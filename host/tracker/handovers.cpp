#include "host/tracker/handovers.hpp"

#include <algorithm>

namespace fusegrad::host {

void Handovers::find(std::span<const Index> joined) {
  ResumableFilter& filter = table_.filter();
  const bool has_rates = filter.sizes().k > filter.sizes().d && std::ranges::max(filter.places()) >= 0;
  if (!has_rates) return;
  filter.clear();
  pairs_.clear();
  for (const Index place : joined) {
    if (place >= 0 && table_.is_just_confirmed(table_[place])) add_trials(place);
  }
  const Filtered& found = filter.run(ResumableFilter::Mode::trial);
  for (std::size_t row = 0; Pair & pair : pairs_) {
    const bool passes = found.status[row] == Status::ok && filter.nis(row) <= limits_[pair.axes];
    pair.cost = passes ? found.cost[row] : INFINITY;
    ++row;
  }
  std::ranges::stable_sort(pairs_, {}, &Pair::cost);
  for (const auto& [cost, young, old, axes] : pairs_) {
    if (std::isinf(cost) || table_[young].predecessor != kUnmatched || table_[old].has_heir) continue;
    table_.hand_over(old, young);
    heirs_.push_back(young);
  }
}

void Handovers::undo() {
  for (const Index young : std::exchange(heirs_, {})) table_.hand_back(young);
}

void Handovers::add_trials(Index young) {
  const TrackTable::Track& own = table_[young];
  const double span = own.newest - own.born;
  if (!(span > 0)) return;
  blur(own, 2 * span);
  candidates_.clear();
  nearby_.find(row_.data(), candidates_);
  for (const Index place : candidates_) {
    const TrackTable::Track& old = table_[place];
    const bool fell_silent = old.is_live && old.newest < own.born && own.born - old.newest <= span;
    if (!fell_silent || old.has_heir || !table_.is_confirmed(old) || old.age.has_ended(own.newest) ||
        old.size < 2 || old.newest - table_.message(old, old.size - 2)[ResumableFilter::kTime] > span)
      continue;
    blur(own, own.newest - old.newest);
    table_.filter().begin_stretch(table_.state(old, old.size - 1));
    table_.filter().add_message(row_.data());
    pairs_.push_back({0, young, place, table_.filter().measured_axes(row_.data())});
  }
}

void Handovers::blur(const TrackTable::Track& track, double seconds) {
  const auto [d, k, width, state] = table_.filter().sizes();
  const double* message = table_.message(track, track.size - 1);
  row_.assign(message, message + width);
  for (std::size_t axis = 0; axis < d; ++axis) {
    if (table_.filter().places()[axis] >= 0)
      row_[ResumableFilter::kMean + d + axis * (d + 1)] += initial_variance_ * seconds * seconds;
  }
}

}  // namespace fusegrad::host
