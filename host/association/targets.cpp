#include "host/association/targets.hpp"

#include <cmath>
#include <numbers>

#include "host/arrays/array_rows.hpp"
#include "host/association/matcher.hpp"

namespace fusegrad::host {

std::vector<Index> match_to_targets(const Runtime& runtime, const CommonEstimates& messages,
                                    const ArrayViews& targets, std::vector<double> limits,
                                    double unmatched_cost) {
  const std::size_t dim = messages.dim;
  const auto means = values_of<double>(targets, "target_mean");
  const std::size_t count = means.size() / dim;
  const auto& shape = targets.at("target_mean").shape;
  if (means.size() % dim != 0 || (shape && (shape->empty() || shape->back() != dim)))
    throw std::invalid_argument("target_mean must have rows of " + std::to_string(dim) +
                                " numbers, as the estimates do");
  std::vector<double> covs = row_for_each(targets, "target_cov", count, dim * dim);
  covs.resize(count * dim * dim);
  const std::vector<Index> scenes = number_for_each(targets, "target_scene", count);
  const Results screened =
      runtime.apply({.name = "to_common"}, {{"mean", {means, {count, dim}}}, {"cov", covs}});

  Matcher matcher(runtime, messages, std::move(limits));
  for (Index row = 0; std::cmp_less(row, count); ++row) {
    if (const Status fault = screened.get<Status>("status")[row]; fault != Status::ok)
      throw std::invalid_argument("target " + std::to_string(row) + " is " + std::string(to_string(fault)));
    matcher.place(row, scenes[row],
                  {row_of(screened.get<double>("new_mean"), row, dim),
                   row_of(screened.get<double>("new_cov"), row, dim * dim)});
  }
  const std::vector<std::vector<Index>> by_sender = messages.sets();
  std::vector<Matcher::Set> sets;
  sets.reserve(by_sender.size());
  for (const std::vector<Index>& set : by_sender)
    sets.push_back({set, targets.contains("target_scene") ? messages.scene[set.front()] : 0});
  const std::vector<Index> matches = matcher.match(sets, unmatched_cost);
  std::vector<Index> target_of(messages.status.size(), kUnmatched);
  for (std::size_t at = 0; const std::vector<Index>& set : by_sender) {
    for (const Index message : set) target_of[message] = matches[at++];
  }
  return target_of;
}

/// With the covariance I/2π, a pair's `nll` is π times its squared distance.
std::vector<Index> match_by_distance(const Runtime& runtime, CommonEstimates messages,
                                     const ArrayViews& targets, double cutoff) {
  const std::size_t dim = messages.dim;
  for (std::size_t at = 0; double& entry : messages.estimates.cov) {
    if (!std::isinf(entry)) entry = at % (dim * dim) % (dim + 1) == 0 ? std::numbers::inv_pi / 2 : 0;
    ++at;
  }
  const double farthest = std::numbers::pi * cutoff * cutoff;
  return match_to_targets(runtime, messages, targets, std::vector<double>(dim + 1, 2 * farthest), farthest);
}

}  // namespace fusegrad::host
