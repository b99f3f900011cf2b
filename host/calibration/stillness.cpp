#include "host/calibration/stillness.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "host/arrays/array_rows.hpp"

namespace fusegrad::host {
namespace {

using Pairs = std::vector<std::pair<Index, Index>>;

/// Pairs each message with one of another sender that comes about `share` of its group later.
Pairs pairs_apart(const Likelihood& likelihood, const std::vector<Index>& order, double share) {
  const Sample& sample = likelihood.sample();
  Pairs pairs;
  for (std::size_t at = 0; at < order.size(); ++at) {
    const Index one = order[at];
    const std::size_t later = at + 1 + static_cast<std::size_t>(share * likelihood.members_with(one));
    for (std::size_t next = later; next < std::min(later + 2, order.size()); ++next) {
      const Index other = order[next];
      if (sample.group[other] != sample.group[one] || sample.sender[other] == sample.sender[one]) continue;
      pairs.emplace_back(one, other);
      break;
    }
  }
  return pairs;
}

double median_of(const Pairs& pairs, const auto& measure) {
  std::vector<double> values;
  values.reserve(pairs.size());
  for (const auto& [one, other] : pairs) values.push_back(std::fmin(measure(one, other), INFINITY));
  std::ranges::nth_element(values, values.begin() + std::ssize(values) / 2);
  return values[values.size() / 2];
}

}  // namespace

bool objects_move(Likelihood& likelihood, const Point& point) {
  constexpr std::size_t kFewestPairs = 20;
  constexpr double kMuchFarther = 5;
  const Sample& sample = likelihood.sample();
  if (!sample.has_times()) return false;
  std::vector<Index> order = counting(sample.size());
  std::ranges::stable_sort(order, {}, [&](Index i) { return std::pair(sample.group[i], sample.time[i]); });
  const Pairs near = pairs_apart(likelihood, order, 0);
  const Pairs far = pairs_apart(likelihood, order, 0.3);
  if (std::min(near.size(), far.size()) < kFewestPairs) return false;

  const std::vector<double> stated =
      likelihood.at(Point::Zero(point.size())).results.get<double>("common_cov");
  const Likelihood::Evaluation& found = likelihood.at(point);
  const std::size_t dim = found.dim;
  std::vector<double> residuals(sample.size() * dim);
  for (std::size_t i = 0; i < sample.size(); ++i) found.residual(i, &residuals[i * dim]);
  for (std::size_t axis = 0; axis < dim; ++axis) {
    const auto distance = [&](Index one, Index other) {
      return std::abs(residuals[one * dim + axis] - residuals[other * dim + axis]);
    };
    // Rounded readings are often equal, so the distance must also exceed the stated spread.
    const auto spread = [&](Index one, Index other) {
      return std::sqrt(stated[(one * dim + axis) * dim + axis] + stated[(other * dim + axis) * dim + axis]);
    };
    if (median_of(far, distance) > kMuchFarther * std::max(median_of(near, distance), median_of(far, spread)))
      return true;
  }
  return false;
}

}  // namespace fusegrad::host
