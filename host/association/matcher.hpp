#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <stdexcept>
#include <vector>

#include "host/association/assignment.hpp"
#include "host/association/common_estimates.hpp"
#include "host/association/neighbourhoods.hpp"

namespace fusegrad::host {

/// More pairs may pass the gate than `kMostPairs` allows.
struct TooCrowded : std::invalid_argument {
  using invalid_argument::invalid_argument;
};

/// Matches sets of messages to items, which are groups or targets.
class Matcher {
 public:
  /// `limits` has the largest eᵀC⁻¹e that passes, for each number of axes that a pair shares.
  Matcher(const Runtime& runtime, const CommonEstimates& messages, std::vector<double> limits);

  /// Adds an item, or changes it. An infinite variance is an axis that it lacks.
  void place(Index item, Index scene, EstimateView estimate);

  /// Until it is placed again, nothing is matched to it.
  void withdraw(Index item) { is_there_[item] = false; }

  struct Set {
    std::span<const Index> messages;
    Index scene;  ///< Among the items'
  };

  /// For each message of the sets, one after another: its item, or `kUnmatched`. Each set is matched by
  /// itself, as `fusegrad::assign` would by the pairs' `nll` against each other. By default, leaving a
  /// message out costs as much as a pair at 1.5 times the gate would, with the vaguest of its candidates.
  [[nodiscard]] std::vector<Index> match(std::span<const Set> sets,
                                         std::optional<double> unmatched_cost = {}) const;

  /// Returns the `nll` of each pair that passes the gate, with a row for each message and a column for each
  /// item.
  [[nodiscard]] SparseCosts pairs_of(const Set& set) const;

  /// Places the rows of `target_mean`, `target_cov` and `target_scene`.
  void place_targets(const ArrayViews& targets);
  /// Then returns each message's row among them, or `kUnmatched`.
  [[nodiscard]] std::vector<Index> match_to_targets(std::optional<double> unmatched_cost = {}) const;

 private:
  /// The pairs of a message and a candidate that may pass the gate.
  struct Pairs {
    std::vector<Index> messages;
    std::vector<Index> items;
    std::vector<std::size_t> ends;  ///< Where each message's pairs end
  };

  void add_pairs(const Set& set, Pairs& pairs) const;
  [[nodiscard]] static std::vector<Index> assign_items(std::span<const Set> sets, const Pairs& pairs,
                                                       std::span<const double> costs, double unmatched_cost);

  /// Both are ∞ for a pair that does not pass the gate.
  struct PairCosts {
    std::vector<double> nll;
    std::vector<double> unmatched;  ///< What leaving the message out costs, if this is its vaguest candidate
  };

  void add_costs(std::span<const Index> messages, std::span<const Index> items, PairCosts& costs) const;

  const Runtime& runtime_;
  const CommonEstimates& messages_;
  std::vector<double> limits_;
  Neighbourhoods neighbourhoods_;
  EstimateColumns items_;
  std::vector<bool> is_there_;
  bool targets_have_scenes_ = false;
};

}  // namespace fusegrad::host
