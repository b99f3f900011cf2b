/// The process noise of messages that have no ids. Under too small a one, tracks break at each turn, and the
/// straight pieces confirm it. Under too large a one, clutter forms tracks, which confirm that. So a scan of
/// decades comes first, and the fits that follow use only long tracks.
#include <algorithm>
#include <cmath>
#include <utility>

#include "fusegrad/fit.hpp"
#include "host/arrays/array_rows.hpp"
#include "host/tracker/live_tracks.hpp"

namespace fusegrad {
namespace {

class UnlabelledLog {
 public:
  UnlabelledLog(const Runtime& runtime, const Operation& track, ArrayViews inputs, double gate,
                const Tracking& tracking)
      : runtime_(runtime),
        track_(host::live_operation(track, gate, tracking)),
        inputs_(std::move(inputs)),
        gate_(gate),
        tracking_(tracking) {
    track_.groups = 0;
  }

  /// Starts where a velocity can change within `max_age` by as much as a new object's is uncertain. Each
  /// decade below is judged by how far the messages' costs fall under their median at that start.
  double best_decade() {
    constexpr int kMostDecades = 8;
    double density = track_.motion.initial_variance / track_.motion.max_age;
    std::vector<double> costs = costs_under(density);
    if (costs.empty()) return density;
    const auto middle = costs.begin() + std::ssize(costs) / 2;
    std::ranges::nth_element(costs, middle);
    const auto gain_of = [usual = *middle](const std::vector<double>& own) {
      double sum = 0;
      for (const double cost : own) sum += std::max(usual - cost, 0.0);
      return sum;
    };
    double gain = gain_of(costs);
    for (int decade = 0; decade < kMostDecades; ++decade, density /= 10) {
      const double before = std::exchange(gain, gain_of(costs_under(density / 10)));
      if (gain <= before) break;
    }
    return density;
  }

  /// Returns the likeliest densities for the long tracks that these give.
  std::vector<double> refitted(const std::vector<double>& densities) {
    constexpr Index kLong = 20;
    ArrayViews arrays = tracked_under(densities, kLong);
    if (!has_tracks()) return densities;
    arrays.erase("process_noise");
    return learn_process_noise(runtime_, track_, arrays);
  }

 private:
  [[nodiscard]] bool has_tracks() const {
    return std::ranges::any_of(time_, [](double time) { return !std::isnan(time); });
  }

  /// Returns the inputs of `track` for the tracks that have `enough` messages, or half as many as the
  /// longest.
  ArrayViews tracked_under(const std::vector<double>& densities, Index enough) {
    ArrayViews arrays = inputs_;
    arrays["process_noise"] = densities;
    const FoundTracks found = find_tracks(runtime_, track_, arrays, gate_, tracking_);
    const std::size_t count = found.status.size();
    group_ = host::ranks_of({found.first.begin(), found.first.end()});
    std::vector<Index> lengths(count + 1);
    for (std::size_t row = 0; row < count; ++row) {
      if (found.status[row] == Status::ok) ++lengths[group_[row]];
    }
    enough = std::min(enough, std::ranges::max(lengths) / 2);
    time_ = host::row_for_each(inputs_, "time", count, 1);
    for (std::size_t row = 0; row < count; ++row) {
      if (found.status[row] != Status::ok || lengths[group_[row]] < enough) time_[row] = NAN;
    }
    arrays["time"] = time_;
    arrays["group"] = group_;
    return arrays;
  }

  /// Returns the cost of each message that continues a confirmed track.
  std::vector<double> costs_under(double density) {
    const std::vector<double> densities{density};
    const ArrayViews arrays = tracked_under(densities, 0);
    if (!has_tracks()) return {};
    Results results = runtime_.apply(track_, arrays);
    std::vector<double> costs = take<double>(results, "cost");
    std::erase_if(costs, [](double cost) { return cost == 0 || std::isnan(cost); });
    return costs;
  }

  const Runtime& runtime_;
  Operation track_;
  ArrayViews inputs_;
  double gate_;
  Tracking tracking_;
  std::vector<double> time_;  ///< NaN for the messages that are left out
  std::vector<Index> group_;
};

}  // namespace

std::vector<double> learn_process_noise(const Runtime& runtime, const Operation& track,
                                        const ArrayViews& inputs, double gate, const Tracking& tracking) {
  constexpr int kMostFits = 6;
  const auto is_close = [](double a, double b) { return a <= 1.25 * b && b <= 1.25 * a; };
  UnlabelledLog log(runtime, track, inputs, gate, tracking);
  std::vector<double> densities{log.best_decade()};
  for (int fit = 0; fit < kMostFits; ++fit) {
    const std::vector<double> before = std::exchange(densities, log.refitted(densities));
    if (std::ranges::equal(before, densities, is_close)) break;
  }
  return densities;
}

}  // namespace fusegrad
