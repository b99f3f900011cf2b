/// A group's gate, and what `robust` adds to a rule.
#include <algorithm>
#include <ranges>

#include <boost/math/distributions/chi_squared.hpp>

#include "engine/backends/reference/group.hpp"
#include "kernels/linalg/screen.hpp"
#include "kernels/ops/rules/robust.hpp"

namespace fusegrad::engine::reference {
namespace {

Number quantile_999(Number degrees) {
  return quantile(boost::math::chi_squared(static_cast<double>(degrees)), 0.999);
}

std::pair<int, Number> worst_of(const std::map<int, Number>& distances) {
  return *std::ranges::max_element(distances, {}, [](const auto& pair) { return pair.second; });
}

Number upper_median(const std::map<int, Number>& values) {
  std::vector<Number> sorted;
  std::ranges::copy(values | std::views::values, std::back_inserter(sorted));
  std::ranges::sort(sorted);
  return sorted[sorted.size() / 2];
}

Number count_measured(const Matrix& cov) { return static_cast<Number>(measured_axes(cov).size()); }

}  // namespace

std::map<int, Number> Group::distances(const std::set<int>& outsiders) const {
  std::map<int, Number> all;
  for (const int place : members_ | std::views::keys)
    all[place] = distance_from_others(place, outsiders).squared;
  return all;
}

void Group::set_aside(int place) {
  statuses_[place] = Status::gated;
  members_.erase(place);
  recentre_lengths();
}

void Group::gate(Number limit) {
  while (size() > 2) {
    const auto [worst, distance] = worst_of(distances());
    if (!(distance > limit)) break;
    set_aside(worst);
  }
}

/// A limit of 0 stands for the default.
void Group::gate_robustly(Number limit) {
  if (limit == 0) limit = quantile_999(static_cast<Number>(centre_.size()));
  if (size() <= 2 || gate_by_chance(limit)) return;
  for (int before = 0; size() != before && size() > 2;) {
    before = size();
    gate(limit * scale_of_gate());
  }
}

/// Returns whether chance explains all members past the limit. If so, it has dealt with them.
bool Group::gate_by_chance(Number limit) {
  const std::map<int, Number> all = distances();
  int beyond = 0;
  Number squares = 0;
  Number axes = 0;
  for (const auto& [place, distance] : all) {
    beyond += distance > limit ? 1 : 0;
    squares += distance > limit ? 0 : distance;
    axes += distance > limit ? 0 : count_measured(members_.at(place).cov);
  }
  if (beyond == 0) return true;
  if (size() < kernels::kFewestForChance || beyond > std::max(1, size() / kernels::kMembersForOneByChance) ||
      worst_of(all).second > kernels::kFarthestByChance * limit ||
      squares > kernels::kMostScatterByChance * axes)
    return false;
  for (const auto& [place, distance] : all) {
    if (distance > limit * std::max<Number>(1, squares / std::max<Number>(axes, 1))) set_aside(place);
  }
  return true;
}

Number Group::scale_of_gate() const {
  const std::map<int, Number> from_all = distances();
  const int worst = worst_of(from_all).first;
  const Number edge = upper_median(from_all);
  std::set outsiders{worst};
  for (const auto& [place, distance] : from_all) {
    if (distance > edge) outsiders.insert(place);
  }
  std::map<int, Number> from_core = distances(outsiders);
  from_core.erase(worst);
  for (auto& [place, distance] : from_core)
    distance /= kernels::honest_median(static_cast<double>(count_measured(members_.at(place).cov)));
  return kernels::gate_scale(static_cast<double>(upper_median(from_core)), size() - 1);
}

void Group::widen() {
  Number degrees = -static_cast<Number>((fused_.cov.diagonal().array() > 0).count());
  for (const Member& member : members_ | std::views::values) degrees += count_measured(member.cov);
  if (degrees < 1) return;
  const Number already = fusion_.rule == Rule::intersection ? size() : 1;
  widening_ = std::max<Number>(1, (1 + (agreement() - quantile_999(degrees)) / degrees) / already);
  if (widening_ > 1) grad_widening_ = 1 / (degrees * already);
  if (widening_ > 1 && cov().maxCoeff() >= kernels::kUnmeasuredVariance<double>)
    throw Fault{Status::not_finite};
}

std::map<int, Evaluation> Group::pull_back(const Evaluation& loss) const {
  if (widening_ == 1) return pull_back_unwidened(loss);
  auto results = pull_back_unwidened({loss.value, loss.grad_mean, widening_ * loss.grad_cov});
  const Number grad_agreement = grad_widening_ * loss.grad_cov.cwiseProduct(fused_.cov).sum();
  for (const auto& [place, member] : members_) {
    const Vector whitened = member.information * (member.mean - fused_.mean);
    results[place].grad_mean += 2 * grad_agreement * whitened;
    results[place].grad_cov -= grad_agreement * whitened * whitened.transpose();
  }
  return results;
}

}  // namespace fusegrad::engine::reference
