#include "host/association/scores.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>
#include <stdexcept>

#include "host/arrays/chi_squared.hpp"
#include "host/arrays/degrees.hpp"
#include "host/association/common_estimates.hpp"
#include "host/association/identities.hpp"

namespace fusegrad::host {
namespace {

constexpr double kConfidence = 0.95;

struct ErrorSums {
  std::size_t count = 0;
  double squares = 0;
  double nees = 0;
  double dof = 0;

  [[nodiscard]] Score score() const {
    if (count == 0) return {};
    const auto rows = static_cast<double>(count);
    return {count, std::sqrt(squares / rows), nees / rows,
            chi_squared_quantile((1 - kConfidence) / 2, dof) / rows,
            chi_squared_quantile((1 + kConfidence) / 2, dof) / rows};
  }
};

/// Returns the factor on each axis's error in a distance. It is 0 for those in other units, if some estimate
/// and its truth share an axis that is not.
std::vector<double> distance_factors(const CommonEstimates& estimates, const auto& is_compared) {
  std::vector<double> factors(estimates.dim, 1);
  for (const int axis : estimates.in_degrees) factors[axis] = 1 / kDegree;
  std::vector<double> plain = factors;
  for (const int axis : estimates.other_units) plain[axis] = 0;
  for (std::size_t at = 0; at < estimates.estimates.mean.size(); ++at) {
    const std::size_t axis = at % estimates.dim;
    if (plain[axis] > 0 && std::isfinite(estimates.estimates.cov[at * estimates.dim + axis]) &&
        is_compared(at))
      return plain;
  }
  return factors;
}

/// Scores the estimates against the truth, and puts each one's squared error in `squares`.
Scores score_errors(const Runtime& runtime, const CommonEstimates& estimates, std::span<const double> truth,
                    std::vector<double>& squares) {
  const std::size_t dim = estimates.dim;
  EstimateColumns errors;
  for (std::size_t row = 0; row < estimates.status.size(); ++row)
    append_error(estimates, estimates[row], {truth.subspan(row * dim, dim), {}}, errors);
  for (std::size_t at = 0; at < truth.size(); ++at) {
    if (std::isnan(truth[at])) errors.cov[at * dim + at % dim] = INFINITY;
  }
  const std::vector<double> factors =
      distance_factors(estimates, [&](std::size_t at) { return !std::isnan(truth[at]); });
  const Distances apart(runtime, errors, dim, estimates.angles);
  Scores scores{.of_senders = {}, .of_all = {}, .status = estimates.status};
  std::vector<ErrorSums> of_senders(estimates.sender.empty() ? 0 : std::ranges::max(estimates.sender) + 1);
  ErrorSums of_all;
  for (std::size_t row = 0; row < scores.status.size(); ++row) {
    double& square = squares.emplace_back(0);
    for (std::size_t axis = 0; axis < dim; ++axis)
      square += std::pow(factors[axis] * errors.mean[row * dim + axis], 2);
    Status& status = scores.status[row];
    const bool has_truth =
        std::ranges::any_of(truth.subspan(row * dim, dim), [](double value) { return !std::isnan(value); });
    if (status == Status::ok) status = has_truth ? apart.status[row] : Status::no_target;
    if (status != Status::ok || apart.axes[row] == 0) continue;
    for (ErrorSums* sums : {&of_senders[estimates.sender[row]], &of_all})
      *sums = {sums->count + 1, sums->squares + squares[row], sums->nees + apart.squared[row],
               sums->dof + static_cast<double>(apart.axes[row])};
  }
  std::ranges::transform(of_senders, std::back_inserter(scores.of_senders), &ErrorSums::score);
  scores.of_all = of_all.score();
  return scores;
}

/// Gives the messages the covariances under which a pair's `nll` is π times its squared distance, and a
/// constant. Their own only say which axes count. Returns the constant.
double measure_distances(CommonEstimates& messages) {
  const std::size_t dim = messages.dim;
  const std::vector<double> factors = distance_factors(messages, [](std::size_t /*at*/) { return true; });
  // The covariance is I/2π. The volume that an axis in degrees adds is the same for every pair.
  double volume = 0;
  for (const double factor : factors) volume -= factor > 0 ? std::log(factor) : 0;
  for (std::size_t at = 0; double& entry : messages.estimates.cov) {
    const double variance = std::numbers::inv_pi / 2 / std::pow(factors[at % dim], 2);
    if (!std::isinf(entry)) entry = at % (dim * dim) % (dim + 1) == 0 ? variance : 0;
    ++at;
  }
  return volume;
}

/// How many true objects each scene has, for the scenes that have an object or an estimate.
std::map<Index, std::size_t> objects_by_scene(const CommonEstimates& estimates, std::size_t objects,
                                              std::span<const Index> scenes) {
  std::map<Index, std::size_t> counts;
  for (const Index scene : estimates.scene) counts[scene] = scenes.empty() ? objects : 0;
  for (const Index scene : scenes) ++counts[scene];
  if (counts.empty()) counts[0] = objects;
  return counts;
}

/// GOSPA² is the pairs' squared distances, and half the cutoff's square for each object or estimate that is
/// left over. Returns how many true objects each sender was to find, summed over its scenes.
std::vector<std::size_t> add_gospa(Scores& scores, const CommonEstimates& estimates,
                                   const std::map<Index, std::size_t>& objects_in,
                                   std::span<const Index> matches, std::span<const double> squares,
                                   double cutoff, Turns turns) {
  const auto gospa = [&](double paired, std::size_t left_over) {
    return std::sqrt(paired + cutoff * cutoff / 2 * static_cast<double>(left_over));
  };
  const std::vector<std::vector<Index>> sets = estimates.sets();
  std::map<Index, std::size_t> common = objects_in;  // The scenes in which every sender is judged
  for (const std::vector<Index>& set : sets) common.erase(estimates.scene[set.front()]);
  const bool take_turns = turns == Turns::taken || common.size() + sets.size() == objects_in.size();
  if (!take_turns) common = objects_in;
  Score silent{.gospa = 0};  // The score of a sender that says nothing
  for (const auto& [scene, objects] : common) {
    silent.gospa += gospa(0, objects);
    silent.missed += objects;
  }
  for (Score& own : scores.of_senders)
    std::tie(own.gospa, own.missed) = std::tie(silent.gospa, silent.missed);
  std::vector<std::size_t> scenes(std::max<std::size_t>(scores.of_senders.size(), 1), common.size());
  std::vector<std::size_t> true_rows(scenes.size(), silent.missed);
  for (const std::vector<Index>& set : sets) {
    const Index sender = estimates.sender[set.front()];
    const std::size_t objects = objects_in.at(estimates.scene[set.front()]);
    std::size_t pairs = 0;
    double paired = 0;
    for (const Index row : set) {
      pairs += matches[row] != kUnmatched ? 1 : 0;
      paired += matches[row] != kUnmatched ? squares[row] : 0;
    }
    Score& own = scores.of_senders[sender];
    if (take_turns) {
      ++scenes[sender];
      true_rows[sender] += objects;
      own.gospa += gospa(0, objects);
      own.missed += objects;
    }
    own.gospa += gospa(paired, objects + set.size() - 2 * pairs) - gospa(0, objects);
    own.missed -= pairs;
    own.spurious += set.size() - pairs;
  }
  Score& all = scores.of_all;
  all.gospa = scores.of_senders.empty() ? silent.gospa / static_cast<double>(common.size()) : 0;
  all.missed = scores.of_senders.empty() ? silent.missed : 0;
  const auto all_scenes = static_cast<double>(std::reduce(scenes.begin(), scenes.end()));
  for (std::size_t sender = 0; Score & own : scores.of_senders) {
    own.gospa = std::max(own.gospa, 0.0);
    all.gospa += own.gospa / all_scenes;
    own.gospa /= static_cast<double>(scenes[sender++]);
    all.missed += own.missed;
    all.spurious += own.spurious;
  }
  return true_rows;
}

}  // namespace

Scores score(const Runtime& runtime, const CommonEstimates& estimates, std::span<const double> truth) {
  if (truth.size() != estimates.estimates.mean.size())
    throw std::invalid_argument("`truth` must have a row of " + std::to_string(estimates.dim) +
                                " numbers for each estimate");
  std::vector<double> squares;
  return score_errors(runtime, estimates, truth, squares);
}

Scores score_sets(const Runtime& runtime, CommonEstimates estimates, std::vector<double> truth,
                  std::span<const Index> scenes, double cutoff, const std::optional<Identities>& ids,
                  Turns turns) {
  const std::size_t dim = estimates.dim;
  const std::size_t objects = truth.size() / dim;
  if (cutoff <= 0 || !std::isfinite(cutoff * cutoff))
    throw std::invalid_argument("`gospa` takes a cutoff, which is a distance above 0");
  if (truth.size() % dim != 0)
    throw std::invalid_argument("`truth` must have rows of " + std::to_string(dim) + " numbers");
  for (std::size_t axis = 0; axis < dim && objects > 0; ++axis) {
    if (!std::isnan(truth[axis])) continue;
    for (std::size_t row = 0; row < objects; ++row) truth[row * dim + axis] = 0;
    for (std::size_t row = 0; row < estimates.status.size(); ++row)
      estimates.estimates.cov[(row * dim + axis) * dim + axis] = INFINITY;
  }
  ArrayViews targets{{"target_mean", {truth, {objects, dim}}}};
  if (!scenes.empty()) targets["target_scene"] = scenes;
  if (ids && (ids->of_results.size() != estimates.status.size() || ids->of_truth.size() != objects))
    throw std::invalid_argument("the results and the truth need an object for each of their rows");
  // For GOSPA (Rahmathullah, García-Fernández and Svensson, 2017) with p = α = 2: the matching with the least
  // sum of squared distances, where a pair that is left out counts as `cutoff` apart.
  CommonEstimates points = estimates;
  const double volume = measure_distances(points);
  const double farthest = std::numbers::pi * cutoff * cutoff;
  Matcher matcher(runtime, points, std::vector<double>(dim + 1, 2 * farthest));
  matcher.place_targets(targets);
  const std::vector<Index> matches = matcher.match_to_targets(farthest + volume);
  std::vector<double> matched(estimates.estimates.mean.size(), NAN);
  for (std::size_t row = 0; row < matches.size(); ++row) {
    if (matches[row] != kUnmatched) std::ranges::copy(row_of(truth, matches[row], dim), &matched[row * dim]);
  }
  std::vector<double> squares;
  Scores scores = score_errors(runtime, estimates, matched, squares);
  std::ranges::replace(scores.status, Status::no_target, Status::ok);
  const std::map<Index, std::size_t> objects_in = objects_by_scene(estimates, objects, scenes);
  const std::vector<std::size_t> true_rows =
      add_gospa(scores, estimates, objects_in, matches, squares, cutoff, turns);
  if (ids) add_identities(scores, estimates, matcher, *ids, true_rows, !scenes.empty());
  return scores;
}

}  // namespace fusegrad::host
