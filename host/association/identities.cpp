#include "host/association/identities.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>
#include <unordered_set>

namespace fusegrad::host {
namespace {

struct Counts {
  double truths = 0;
  double results = 0;
  double matches = 0;
  double switches = 0;
  double identified = 0;  ///< The pairs within the cutoff, under the best one-to-one matching of the ids

  void give(Score& score) const {
    score.switches = static_cast<std::size_t>(switches);
    score.mota = truths > 0 ? 1 - (truths + results - 2 * matches + switches) / truths : Score::kNone;
    score.idf1 = 2 * identified / (truths + results);
  }
};

/// One sender's results, scene after scene.
class Follower {
 public:
  explicit Follower(const Identities& ids) : ids_(ids) {}

  /// `near` has a row for each result, with the true rows within the cutoff.
  void add_scene(std::span<const Index> results, const SparseCosts& near) {
    counts_.results += static_cast<double>(results.size());
    std::vector<bool> is_kept(results.size());
    std::unordered_set<Index> taken;
    // An object keeps its last result's id for as long as that is near. Of several objects, the first does.
    for (std::size_t row = 0; row < results.size(); ++row) {
      for (const auto& [truth, cost] : pairs_of(near, row)) {
        const Index object = ids_.of_truth[truth];
        ++together_[{object, ids_.of_results[results[row]]}];
        const auto last = last_.find(object);
        if (!is_kept[row] && last != last_.end() && last->second == ids_.of_results[results[row]])
          is_kept[row] = taken.insert(truth).second;
      }
    }
    counts_.matches += static_cast<double>(taken.size());
    match_the_rest(results, near, is_kept, taken);
  }

  [[nodiscard]] Counts finish(std::size_t truths) {
    SparseCosts pairs{.columns =
                          ids_.of_results.empty() ? 0 : std::ranges::max(ids_.of_results) + std::size_t{1}};
    for (auto pair = together_.begin(); pair != together_.end(); pairs.end_row()) {
      for (const Index object = pair->first.first; pair != together_.end() && pair->first.first == object;
           ++pair)
        pairs.pairs.push_back({pair->first.second, -pair->second});
    }
    for (std::size_t row = 0; const Index id : assign(pairs, 0)) {
      for (const auto& [column, cost] : pairs_of(pairs, row++)) counts_.identified -= column == id ? cost : 0;
    }
    counts_.truths = static_cast<double>(truths);
    return counts_;
  }

 private:
  static std::span<const SparseCosts::Pair> pairs_of(const SparseCosts& costs, std::size_t row) {
    return std::span(costs.pairs).subspan(costs.starts[row], costs.starts[row + 1] - costs.starts[row]);
  }

  void match_the_rest(std::span<const Index> results, const SparseCosts& near,
                      const std::vector<bool>& is_kept, const std::unordered_set<Index>& taken) {
    // The objects are the rows, so that the assignment chooses which results to leave out.
    std::map<Index, std::vector<SparseCosts::Pair>> by_truth;
    for (std::size_t row = 0; row < results.size(); ++row) {
      for (const auto& [truth, cost] : pairs_of(near, row)) {
        if (!is_kept[row] && !taken.contains(truth))
          by_truth[truth].push_back({static_cast<Index>(row), cost});
      }
    }
    SparseCosts rest{.columns = results.size()};
    for (const auto& [truth, pairs] : by_truth) {
      rest.pairs.insert(rest.pairs.end(), pairs.begin(), pairs.end());
      rest.end_row();
    }
    auto truth = by_truth.begin();
    for (const Index row : assign(rest, INFINITY)) {
      const Index object = ids_.of_truth[(truth++)->first];
      if (row == kUnmatched) continue;
      const Index id = ids_.of_results[results[row]];
      ++counts_.matches;
      counts_.switches += std::exchange(last_.try_emplace(object, id).first->second, id) != id ? 1 : 0;
    }
  }

  const Identities& ids_;
  Counts counts_;
  std::unordered_map<Index, Index> last_;               ///< For each object, its latest result's id
  std::map<std::pair<Index, Index>, double> together_;  ///< By an object and a result's id
};

}  // namespace

void add_identities(Scores& scores, const CommonEstimates& estimates, const Matcher& matcher,
                    const Identities& ids, std::span<const std::size_t> true_rows, bool truth_has_scenes) {
  std::vector<std::vector<Index>> sets = estimates.sets();
  std::ranges::stable_sort(sets, {}, [&](const std::vector<Index>& set) {
    const Index scene = estimates.scene[set.front()];
    return ids.scene_times.empty() ? scene : ids.scene_times[scene];
  });
  std::vector<Follower> followers(std::max<std::size_t>(scores.of_senders.size(), 1), Follower(ids));
  for (const std::vector<Index>& set : sets) {
    const Index scene = truth_has_scenes ? estimates.scene[set.front()] : 0;
    followers[estimates.sender[set.front()]].add_scene(set, matcher.pairs_of({set, scene}));
  }
  Counts all;
  for (std::size_t sender = 0; sender < followers.size(); ++sender) {
    const Counts own = followers[sender].finish(true_rows[sender]);
    if (sender < scores.of_senders.size()) own.give(scores.of_senders[sender]);
    all = {all.truths + own.truths, all.results + own.results, all.matches + own.matches,
           all.switches + own.switches, all.identified + own.identified};
  }
  all.give(scores.of_all);
}

double share_of_lacking_rows(const CommonEstimates& estimates, const Identities& ids, bool shares_tracks) {
  const auto owner_of = [&](Index row) { return shares_tracks ? 0 : estimates.sender[row]; };
  const auto moment_of = [&](Index row) {
    return std::pair(owner_of(row), ids.scene_times[estimates.scene[row]]);
  };
  std::map<std::pair<Index, Index>, std::pair<double, double>> spans;  // By a track's owner and id
  for (Index row = 0; row < std::ssize(estimates.status); ++row) {
    const auto [owner, time] = moment_of(row);
    auto& [first, last] = spans.try_emplace({owner, ids.of_results[row]}, time, time).first->second;
    first = std::min(first, time);
    last = std::max(last, time);
  }
  std::vector<std::pair<Index, double>> starts;
  std::vector<std::pair<Index, double>> ends;
  for (const auto& [track, span] : spans) {
    starts.emplace_back(track.first, span.first);
    ends.emplace_back(track.first, span.second);
  }
  std::ranges::sort(starts);
  std::ranges::sort(ends);
  double live = 0;
  double lacking = 0;
  for (const std::vector<Index>& set : estimates.sets()) {
    const auto now = moment_of(set.front());
    const auto own = (std::ranges::upper_bound(starts, now) - starts.begin()) -
                     (std::ranges::lower_bound(ends, now) - ends.begin());
    live += static_cast<double>(own);
    lacking += std::max(static_cast<double>(own - std::ssize(set)), 0.0);
  }
  return lacking / std::max(live, 1.0);
}

}  // namespace fusegrad::host
