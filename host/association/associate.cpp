#include "fusegrad/associate.hpp"

#include <cmath>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/chi_squared.hpp"
#include "host/association/matcher.hpp"

namespace fusegrad {
namespace host {
namespace {

std::vector<double> checked_limits(double gate, std::size_t dim) {
  if (std::isnan(gate) || gate <= 0 || gate >= 1)
    throw std::invalid_argument("an association's gate is a probability between 0 and 1, such as 0.999");
  return gate_limits(gate, dim);
}

/// Matches each sender in turn to the fusion of the groups so far. In a second pass each leaves its groups
/// and is matched again, now to what all the others say. The scenes go side by side, so that the back end
/// gets whole batches.
class Grouper {
 public:
  Grouper(const Runtime& runtime, const CommonEstimates& messages, double gate)
      : runtime_(runtime),
        messages_(messages),
        matcher_(runtime, messages, checked_limits(gate, messages.dim)),
        group_of_(messages.status.size(), kUnmatched) {}

  std::vector<Index> run() {
    const std::vector<std::vector<Index>> sets = messages_.sets();
    std::vector<std::vector<Matcher::Set>> rounds;
    for (std::size_t at = 0, round = 0; at < sets.size(); ++at, ++round) {
      const Index scene = messages_.scene[sets[at].front()];
      if (at > 0 && scene != messages_.scene[sets[at - 1].front()]) round = 0;
      if (round == rounds.size()) rounds.emplace_back();
      rounds[round].push_back({sets[at], scene});
    }
    const int passes = rounds.size() > 2 ? 2 : 1;
    for (int pass = 0; pass < passes; ++pass) {
      for (const std::vector<Matcher::Set>& round : rounds) rematch(round);
    }
    return std::move(group_of_);
  }

 private:
  void rematch(std::span<const Matcher::Set> sets) {
    for (const Matcher::Set& set : sets) {
      for (const Index message : set.messages) {
        if (group_of_[message] == kUnmatched) continue;
        std::erase(members_[group_of_[message]], message);
        changed_.push_back(group_of_[message]);
      }
    }
    fuse_changed_groups();
    const std::vector<Index> matches = matcher_.match(sets);
    for (std::size_t at = 0; const Matcher::Set& set : sets) {
      for (const Index message : set.messages) {
        Index& group = group_of_[message];
        const Index match = matches[at++];
        const bool was_alone = group != kUnmatched && members_[group].empty();
        if (match != kUnmatched || !was_alone)
          group = match != kUnmatched ? match : static_cast<Index>(members_.size());
        if (std::cmp_equal(group, members_.size())) members_.emplace_back();
        members_[group].push_back(message);
        changed_.push_back(group);
      }
    }
  }

  /// An axis that no member measures would fail the fusion. One more member measures those axes alone.
  void fuse_changed_groups() {
    const std::size_t dim = messages_.dim;
    std::ranges::sort(changed_);
    changed_.erase(std::ranges::unique(changed_).begin(), changed_.end());
    EstimateColumns members;
    std::vector<Index> numbers;
    std::vector<Index> fused_groups;
    std::vector<std::size_t> lacked;  // Positions among the fused covariances
    for (const Index group : std::exchange(changed_, {})) {
      const std::vector<Index>& own = members_[group];
      if (own.empty()) matcher_.withdraw(group);
      if (own.size() == 1) matcher_.place(group, messages_.scene[own.front()], messages_[own.front()]);
      if (own.size() < 2) continue;
      for (const Index message : own) members.append(messages_[message]);
      for (std::size_t axis = 0; axis < dim; ++axis) {
        const std::size_t variance = axis * (dim + 1);
        if (!std::ranges::all_of(own,
                                 [&](Index message) { return std::isinf(messages_[message].cov[variance]); }))
          continue;
        lacked.push_back(fused_groups.size() * dim * dim + variance);
        Estimate filler{std::vector<double>(dim), std::vector<double>(dim * dim)};
        for (std::size_t i = 0; i < dim; ++i) filler.cov[i * (dim + 1)] = i == axis ? 1 : INFINITY;
        members.append(view_of(filler));
      }
      numbers.resize(members.mean.size() / dim, static_cast<Index>(fused_groups.size()));
      fused_groups.push_back(group);
    }
    Fused<> fused =
        runtime_.fuse<double>(Rule::information, {static_cast<int>(dim), members.mean, members.cov}, numbers,
                              {.angles = messages_.angles});
    for (const std::size_t at : lacked) fused.cov[at] = INFINITY;
    for (std::size_t row = 0; row < fused_groups.size(); ++row) {
      const Index first = members_[fused_groups[row]].front();
      matcher_.place(fused_groups[row], messages_.scene[first],
                     fused.status[row] == Status::ok
                         ? EstimateView{row_of(fused.mean, row, dim), row_of(fused.cov, row, dim * dim)}
                         : messages_[first]);
    }
  }

  const Runtime& runtime_;
  const CommonEstimates& messages_;
  Matcher matcher_;
  std::vector<Index> group_of_;
  std::vector<std::vector<Index>> members_;
  std::vector<Index> changed_;
};

}  // namespace
}  // namespace host

Association associate(const Runtime& runtime, const Operation& settings, const ArrayViews& inputs,
                      double gate) {
  host::check_names(
      "associate", inputs, 3,
      {"mean", "cov", "sender", "scene", "time", "at", "pose", "pose_cov", "bias", "scale", "delay", "drift",
       "drift_time", "mount", "lever", "correct_params", "process_noise", "motion_params"});
  host::CommonEstimates messages(runtime, settings, inputs, true);
  Association found{std::vector(messages.status.size(), kUnmatched), messages.status, messages.time};
  const std::vector<Index> rows = messages.sort();
  for (std::size_t at = 0; const Index group : host::Grouper(runtime, messages, gate).run())
    found.group[rows[at++]] = group;
  std::vector<Index> numbers(2 * found.group.size(), kUnmatched);
  for (Index next = 0; Index & group : found.group) {
    if (group != kUnmatched && numbers[group] == kUnmatched) numbers[group] = next++;
    group = group != kUnmatched ? numbers[group] : next++;
  }
  return found;
}

Association match(const Runtime& runtime, const Operation& settings, const ArrayViews& inputs, double gate) {
  host::check_names(
      "match", inputs, 3,
      {"mean",  "cov",   "target_mean",    "target_cov",    "target_scene", "sender", "scene", "time",
       "at",    "pose",  "pose_cov",       "bias",          "scale",        "delay",  "drift", "drift_time",
       "mount", "lever", "correct_params", "process_noise", "motion_params"});
  const host::CommonEstimates messages(runtime, settings, inputs, !inputs.contains("target_cov"));
  host::Matcher matcher(runtime, messages, host::checked_limits(gate, messages.dim));
  matcher.place_targets(inputs);
  return {matcher.match_to_targets(), messages.status, messages.time};
}

}  // namespace fusegrad
