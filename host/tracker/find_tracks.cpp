#include <algorithm>

#include "host/arrays/array_rows.hpp"
#include "host/tracker/live_tracks.hpp"

namespace fusegrad {
namespace {

void check_one_for_all(const ArrayViews& arrays) {
  for (const PortInfo& port : ports_of("track")) {
    const auto found = arrays.find(port.name);
    if (found == arrays.end()) continue;
    const ArrayView& view = found->second;
    const bool has_rows =
        view.shape ? std::cmp_greater(view.shape->size(), port.rank) : view.size > 1 && port.rank == 0;
    if (has_rows && (port.rows == PortRows::group || port.name == "matrix"))
      throw std::invalid_argument("the tracks are not known in advance, so give one " + found->first +
                                  " for all");
  }
}

/// What became of a track by its end holds for its first messages too.
void name_tracks(const host::LiveTracks& tracks, std::span<const double> time, FoundTracks& found) {
  const std::size_t count = found.status.size();
  std::vector<host::TrackOf> at_the_end(count);
  for (std::size_t row = 0; row < count; ++row) {
    const host::TrackOf& own = tracks.track_of(row);
    const bool is_used = found.status[row] == Status::ok || found.status[row] == Status::gated;
    found.first[row] = found.object[row] = is_used ? static_cast<Index>(own.first) : kUnmatched;
    if (is_used && !at_the_end[own.first].is_confirmed) at_the_end[own.first] = own;
  }
  std::vector<Index> founders = host::counting(count);
  std::erase_if(founders, [&](Index row) { return !at_the_end[row].is_confirmed; });
  std::ranges::stable_sort(founders, {}, [&](Index row) { return time[row]; });
  std::vector<Index> segments(count);
  for (const Index row : founders) found.segment[row] = segments[at_the_end[row].id]++;
  for (std::size_t row = 0; row < count; ++row) {
    if (found.first[row] == kUnmatched) continue;
    const host::TrackOf& own = at_the_end[found.first[row]];
    found.object[row] = static_cast<Index>(own.id);
    found.segment[row] = found.segment[found.first[row]];
    found.status[row] = own.is_confirmed ? Status::ok : Status::unconfirmed;
  }
}

}  // namespace

FoundTracks find_tracks(const Runtime& runtime, const Operation& track, const ArrayViews& inputs, double gate,
                        const Tracking& tracking, Repeats repeats) {
  if (gate == 0)
    throw std::invalid_argument("`associate` takes a probability between 0 and 1, such as 0.999");
  Operation settings = host::live_operation(track, gate, tracking);
  settings.groups = 0;
  const Plan plan(settings);
  if (!inputs.contains("process_noise")) throw std::invalid_argument(host::kNeedsProcessNoise);
  const std::size_t count = host::values_of<double>(inputs, "time").size();
  const std::vector<Index> zeros(count);
  FoundTracks found{zeros, zeros, zeros, std::vector<Status>(count)};
  if (count == 0 && host::values_of<double>(inputs, "mean").empty()) return found;
  if (count == 0) throw std::invalid_argument("`motion` needs the time of each message");

  check_one_for_all(inputs);
  ArrayViews arrays = inputs;
  arrays["group"] = zeros;
  const std::vector<Index> sender = host::number_for_each(inputs, "sender", count);
  const auto make_filter = [&](int senders) { return ResumableFilter(runtime, plan, arrays, senders); };
  host::LiveTracks tracks(make_filter, inputs.contains("drift"), settings.motion, gate,
                          {.confirm = tracking.confirm, .max_tracks = tracking.max_tracks});
  ArrayViews with_status = arrays;
  with_status["status"] = found.status;
  tracks.filter().around(plan, with_status, [&](std::span<const double> rows, const Filtered& out) {
    tracks.add({.rows = rows,
                .sender = sender,
                .drops_repeats = repeats == Repeats::superseded,
                .out = {.status = out.status}},
               {});
  });

  name_tracks(tracks, host::values_of<double>(inputs, "time"), found);
  return found;
}

}  // namespace fusegrad
