#include "host/association/matcher.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>
#include <unordered_map>

#include "host/arrays/array_rows.hpp"
#include "host/association/common_estimates.hpp"

namespace fusegrad::host {
namespace {

/// Leaving a message out costs as much as a pair this many gates beyond the gate would. With less,
/// overconfident senders lose true pairs. With more, a short row of evenly spaced objects is matched one
/// place along.
constexpr double kBeyondTheGate = 0.5;

/// Takes each message's own cost of being left out off the costs of its pairs, which end at `ends`.
void subtract_unmatched_costs(std::span<const std::size_t> ends, std::span<const double> by_pair,
                              std::span<double> costs) {
  for (std::size_t begin = 0; const std::size_t end : ends) {
    double unmatched = -INFINITY;
    for (const double cost : by_pair.subspan(begin, end - begin))
      unmatched = std::isfinite(cost) ? std::max(unmatched, cost) : unmatched;
    for (; begin < end; ++begin)
      costs[begin] = std::isfinite(costs[begin]) ? costs[begin] - unmatched : INFINITY;
  }
}

}  // namespace

Matcher::Matcher(const Runtime& runtime, const CommonEstimates& messages, std::vector<double> limits)
    : runtime_(runtime),
      messages_(messages),
      limits_(std::move(limits)),
      neighbourhoods_(messages.estimates, messages.dim, turning_axes(messages), limits_.back()) {}

void Matcher::place(Index item, Index scene, EstimateView estimate) {
  const std::size_t dim = messages_.dim;
  const std::size_t count = std::max<std::size_t>(is_there_.size(), item + 1);
  is_there_.resize(count);
  items_.mean.resize(count * dim);
  items_.cov.resize(count * dim * dim);
  is_there_[item] = true;
  std::ranges::copy(estimate.mean, &items_.mean[item * dim]);
  std::ranges::copy(estimate.cov, &items_.cov[item * dim * dim]);
  neighbourhoods_.place(item, scene, estimate);
}

void Matcher::add_costs(std::span<const Index> messages, std::span<const Index> items,
                        PairCosts& costs) const {
  const std::size_t dim = messages_.dim;
  EstimateColumns errors;
  errors.mean.reserve(items.size() * dim);
  errors.cov.reserve(items.size() * dim * dim);
  for (std::size_t pair = 0; pair < items.size(); ++pair) {
    append_error(messages_, messages_[messages[pair]],
                 {row_of(items_.mean, items[pair], dim), row_of(items_.cov, items[pair], dim * dim)}, errors);
  }
  Distances apart(runtime_, errors, dim, messages_.angles);
  for (std::size_t pair = 0; pair < items.size(); ++pair) {
    const double room = limits_[apart.axes[pair]] - apart.squared[pair];
    const double nll = costs.nll.emplace_back(apart.axes[pair] > 0 && room >= 0 ? apart.nll[pair] : INFINITY);
    costs.unmatched.push_back(
        std::isinf(nll) ? nll : nll + (room + kBeyondTheGate * limits_[apart.axes[pair]]) / 2);
  }
}

void Matcher::add_pairs(const Set& set, Pairs& pairs) const {
  std::vector<Index>& items = pairs.items;
  const std::size_t most = items.size() + kMostPairs + 32 * set.messages.size();
  for (const Index message : set.messages) {
    neighbourhoods_.find(set.scene, messages_[message], items);
    items.erase(std::remove_if(items.begin() + std::ssize(pairs.messages), items.end(),
                               [&](Index item) { return !is_there_[item]; }),
                items.end());
    if (items.size() > most) {
      throw TooCrowded("too much overlaps to associate: over " + std::to_string(kMostPairs) +
                       " pairs may pass the gate for one sender in one scene; lower the gate, "
                       "or cut the messages into scenes with `scene`");
    }
    pairs.messages.resize(items.size(), message);
    pairs.ends.push_back(items.size());
  }
}

/// Each set gets columns of its own, so that one assignment serves them all.
std::vector<Index> Matcher::assign_items(std::span<const Set> sets, const Pairs& pairs,
                                         std::span<const double> costs, double unmatched_cost) {
  SparseCosts table;
  std::vector<Index> item_of;
  std::size_t pair = 0;
  for (const Set& set : sets) {
    std::unordered_map<Index, Index> column_of(set.messages.size());
    for (std::size_t left = set.messages.size(); left > 0; --left) {
      for (; pair < pairs.ends[table.starts.size() - 1]; ++pair) {
        if (std::isinf(costs[pair])) continue;
        const auto [entry, is_new] = column_of.try_emplace(pairs.items[pair], item_of.size());
        if (is_new) item_of.push_back(pairs.items[pair]);
        table.pairs.push_back({entry->second, costs[pair]});
      }
      table.end_row();
    }
  }
  table.columns = item_of.size();
  std::vector<Index> matches = assign(table, unmatched_cost);
  for (Index& match : matches) match = match != kUnmatched ? item_of[match] : kUnmatched;
  return matches;
}

std::vector<Index> Matcher::match(std::span<const Set> sets, std::optional<double> unmatched_cost) const {
  const std::size_t pairs_at_once = (std::size_t{1} << 18) / (messages_.dim * messages_.dim) + 1;
  std::vector<Index> matches;
  while (!sets.empty()) {
    Pairs pairs;
    std::size_t taken = 0;
    while (taken < sets.size() && pairs.items.size() < pairs_at_once) add_pairs(sets[taken++], pairs);
    PairCosts costs;
    for (std::size_t first = 0; first < pairs.items.size(); first += pairs_at_once) {
      const std::size_t count = std::min(pairs_at_once, pairs.items.size() - first);
      add_costs(std::span(pairs.messages).subspan(first, count), std::span(pairs.items).subspan(first, count),
                costs);
    }
    if (!unmatched_cost) subtract_unmatched_costs(pairs.ends, costs.unmatched, costs.nll);
    std::ranges::copy(assign_items(sets.first(taken), pairs, costs.nll, unmatched_cost.value_or(0)),
                      std::back_inserter(matches));
    sets = sets.subspan(taken);
  }
  return matches;
}

SparseCosts Matcher::pairs_of(const Set& set) const {
  Pairs pairs;
  add_pairs(set, pairs);
  PairCosts costs;
  if (!pairs.items.empty()) add_costs(pairs.messages, pairs.items, costs);
  SparseCosts table{.columns = is_there_.size()};
  for (std::size_t pair = 0; const std::size_t end : pairs.ends) {
    for (; pair < end; ++pair) {
      if (std::isfinite(costs.nll[pair])) table.pairs.push_back({pairs.items[pair], costs.nll[pair]});
    }
    table.end_row();
  }
  return table;
}

void Matcher::place_targets(const ArrayViews& targets) {
  const std::size_t dim = messages_.dim;
  targets_have_scenes_ = targets.contains("target_scene");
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
      runtime_.apply({.name = "to_common"}, {{"mean", {means, {count, dim}}}, {"cov", covs}});
  for (Index row = 0; std::cmp_less(row, count); ++row) {
    if (const Status fault = screened.get<Status>("status")[row]; fault != Status::ok)
      throw std::invalid_argument("target " + std::to_string(row) + " is " + std::string(to_string(fault)));
    place(row, scenes[row],
          {row_of(screened.get<double>("new_mean"), row, dim),
           row_of(screened.get<double>("new_cov"), row, dim * dim)});
  }
}

std::vector<Index> Matcher::match_to_targets(std::optional<double> unmatched_cost) const {
  const std::vector<std::vector<Index>> by_sender = messages_.sets();
  std::vector<Matcher::Set> sets;
  sets.reserve(by_sender.size());
  for (const std::vector<Index>& set : by_sender)
    sets.push_back({set, targets_have_scenes_ ? messages_.scene[set.front()] : 0});
  const std::vector<Index> matches = match(sets, unmatched_cost);
  std::vector<Index> target_of(messages_.status.size(), kUnmatched);
  for (std::size_t at = 0; const std::vector<Index>& set : by_sender) {
    for (const Index message : set) target_of[message] = matches[at++];
  }
  return target_of;
}

}  // namespace fusegrad::host
