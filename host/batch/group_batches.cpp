#include "host/batch/group_batches.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "host/batch/soundness.hpp"

namespace fusegrad::host {

GroupBatches::GroupBatches(const Fusion& fusion, Sensors sensors, Precision precision,
                           std::optional<Rule> within, const Steps* steps)
    : fusion_(fusion),
      within_(within),
      sensors_(std::move(sensors)),
      precision_(precision),
      steps_(steps),
      common_dim_(steps != nullptr ? steps->common_dim(sensors_, 0) : 0) {}

std::size_t GroupBatches::add(Index group, EstimateView member, const Estimate* target,
                              const Circumstances& message) {
  if (std::cmp_greater_equal(group, groups_.size())) groups_.resize(group + 1);
  const bool fits =
      !member.well_formed() || Target{target}.fit(common_dim(sensors_.kept_dim(member.dim()))) == Status::ok;
  members_.push_back(fits ? place_member(group, member, message)
                          : GroupRow{.status = Status::dimension_mismatch});
  return members_.size() - 1;
}

GroupBatches::GroupRow GroupBatches::place_member(Index group, EstimateView member,
                                                  const Circumstances& message) {
  if (const Status status = admit(member, sensors_, steps_, message); status != Status::ok)
    return {.status = status};
  const int dim = sensors_.kept_dim(member.dim());
  if (dim > fusion_.max_dim()) return {.status = Status::dimension_mismatch};
  const bool is_rival = groups_[group].batch != nullptr && groups_[group].batch->dim != dim;
  GroupRow& home = is_rival ? rivals_[{group, dim}] : groups_[group];
  if (home.batch == nullptr) {
    home.batch = &batches_[dim];
    home.batch->dim = dim;
    home.row = static_cast<Index>(home.batch->groups.size());
    home.batch->groups.push_back(group);
  }
  GroupColumns& batch = *home.batch;
  batch.members.append(member, sensors_.axes, message, steps_ != nullptr);
  batch.group_of.push_back(home.row);
  return {.row = static_cast<Index>(batch.group_of.size() - 1), .batch = &batch};
}

/// A group with members of several dimensions has a row in each of their batches. This keeps one of those
/// rows.
void GroupBatches::settle_dimensions(const Runtime& runtime) {
  if (rivals_.empty()) return;
  std::set<Index> mixed;
  for (const auto& [key, row] : std::exchange(rivals_, {})) mixed.insert(key.first);
  std::map<int, std::vector<Status>> faults;
  for (const auto& [dim, batch] : batches_)
    faults[dim] = own_faults(runtime, within_.value_or(fusion_.rule), batch.members.estimates(), dim,
                             without_axes(sensors_), precision_);

  std::set<Index> unsettled = mixed;
  for (GroupRow& member : members_) {
    if (member.batch == nullptr) continue;
    const Index row = member.batch->group_of[member.row];
    const Index group = member.batch->groups[row];
    if (!mixed.contains(group)) continue;
    const Status fault = faults[member.batch->dim][member.row];
    if (!unsettled.contains(group)) {
      if (member.batch != groups_[group].batch) member = {.status = Status::dimension_mismatch};
    } else if (fault != Status::ok) {
      member = {.status = fault};
    } else {
      groups_[group] = {.row = row, .batch = member.batch};
      unsettled.erase(group);
    }
  }
}

Results GroupBatches::run(const Runtime& runtime, Operation operation, const GroupColumns& batch,
                          const std::vector<std::string>& wrt, ArrayViews arrays, RealArrays reals) const {
  operation.sensors = sensors_;
  operation.within = within_;
  arrays["group"] = batch.group_of;
  std::vector<double> at;
  for (const Index group : std::span(batch.groups).first(times_.empty() ? 0 : batch.groups.size()))
    at.push_back(times_[group]);
  if (!at.empty()) arrays["at"] = {at, {at.size()}};
  const auto call =
      batch.members.call(std::move(operation), steps_, precision_, std::move(arrays), std::move(reals));
  return runtime.apply(call.operation, call.arrays, wrt);
}

void GroupBatches::fuse(const Runtime& runtime) {
  settle_dimensions(runtime);
  std::vector<std::string> optional;
  if (fusion_.rule == Rule::information) optional = {"agreement", "freedom"};
  if (steps_ != nullptr && !steps_->motion.model.empty() && times_.empty())
    optional.emplace_back("fused_time");
  for (auto& [dim, batch] : batches_) {
    Results results = run(runtime, {.name = "fuse", .fusion = fusion_}, batch, optional);
    batch.fused = {.mean = take<double>(results, "fused_mean"),
                   .cov = take<double>(results, "fused_cov"),
                   .count = take<Index>(results, "count"),
                   .status = take<Status>(results, "fused_status"),
                   .member_status = take<Status>(results, "member_status"),
                   .agreement = take<double>(results, "agreement")};
    batch.freedom = take<Index>(results, "freedom");
    batch.time = take<double>(results, "fused_time");
  }
}

std::vector<Agreement> GroupBatches::agreements(const Runtime& runtime) const {
  std::vector<Agreement> all;
  if (!inverts_members(fusion_.rule)) return all;
  for (const auto& [dim, batch] : batches_) {
    Results own{{{"agreement", batch.fused.agreement}, {"freedom", batch.freedom}}};
    if (batch.freedom.empty())
      own = run(runtime, {.name = "fuse", .fusion = Rule::information}, batch, {"agreement", "freedom"});
    const std::vector<double>& statistic = own.get<double>("agreement");
    const std::vector<Index>& freedom = own.get<Index>("freedom");
    for (std::size_t row = 0; row < batch.groups.size(); ++row) {
      if (groups_[batch.groups[row]].batch == &batch) all.push_back({statistic[row], freedom[row]});
    }
  }
  return all;
}

FusedView GroupBatches::group(Index group) const {
  const GroupRow& place = groups_[group];
  if (place.batch == nullptr) return {};
  const Fused<double>& fused = place.batch->fused;
  const std::size_t dim = common_dim(place.batch->dim);
  const double given_time = times_.empty() ? 0 : times_[group];
  return {.count = fused.count[place.row],
          .estimate = {row_of(fused.mean, place.row, dim), row_of(fused.cov, place.row, dim * dim)},
          .time = place.batch->time.empty() ? given_time : place.batch->time[place.row]};
}

Status GroupBatches::member_status(std::size_t member) const {
  const GroupRow& place = members_[member];
  return place.batch != nullptr ? place.batch->fused.member_status[place.row] : place.status;
}

void GroupBatches::evaluate(const Runtime& runtime, const Cost& cost,
                            const std::function<Target(Index)>& target_of) {
  settle_dimensions(runtime);
  for (auto& [kept_dim, batch] : batches_) {
    const int dim = common_dim(kept_dim);
    batch.outcomes.assign(batch.groups.size(), {Status::dimension_mismatch, false});
    if (!cost.fits(dim)) continue;
    std::vector<Target> targets;
    TargetColumns columns;
    for (const Index group : batch.groups) {
      const Target& target = targets.emplace_back(cost.info().of_group ? Target() : target_of(group));
      columns.append(target.fit(dim) == Status::ok ? target.estimate : nullptr, cost, dim);
    }
    const auto against = [&](const std::vector<double>& target_cov) {
      return TimedGradients(run(runtime, {"through", cost, fusion_}, batch, wanted_gradients(steps_),
                                {{"target_mean", columns.rows.mean}, {"target_index", columns.index}},
                                {{"target_cov", &target_cov}}),
                            "status");
    };
    // The costs that an expression names each have their own default T, so no one default can be written in.
    const auto wants_none = [&](const Target& target) { return cost.is_expression() && !target.has_cov(); };
    if (!std::ranges::all_of(targets, wants_none)) batch.gradients = against(columns.rows.cov);
    if (std::ranges::any_of(targets, wants_none)) batch.gradients_without_cov = against({});
    batch.outcomes.clear();
    for (const Target& target : targets) batch.outcomes.push_back({target.fit(dim), wants_none(target)});
  }
}

void GroupBatches::pull_back(const Runtime& runtime, const std::function<GradientView(Index)>& gradient_of) {
  for (auto& [dim, batch] : batches_) {
    std::vector<double> grad_mean(batch.fused.mean.size());
    std::vector<double> grad_cov(batch.fused.cov.size());
    for (std::ptrdiff_t row = 0; const Index group : batch.groups) {
      const GradientView gradient = groups_[group].batch == &batch ? gradient_of(group) : GradientView{};
      std::ranges::copy(gradient.grad_mean, grad_mean.begin() + row * dim);
      std::ranges::copy(gradient.grad_cov, grad_cov.begin() + row * dim * dim);
      ++row;
    }
    batch.gradients =
        TimedGradients(run(runtime, {.name = "fuse", .fusion = fusion_}, batch, {"mean", "cov"}, {},
                           {{"grad_fused_mean", &grad_mean}, {"grad_fused_cov", &grad_cov}}),
                       "member_status");
  }
}

GradientView GroupBatches::member_gradient(std::size_t member) const {
  const GroupRow& place = members_[member];
  if (place.batch == nullptr) return {place.status};
  const GroupColumns& batch = *place.batch;
  const auto [fit, without_cov] =
      batch.outcomes.empty() ? Outcome() : batch.outcomes[batch.group_of[place.row]];
  if (fit != Status::ok) return {fit};
  return (without_cov ? batch.gradients_without_cov : batch.gradients).row(place.row, batch.dim);
}

}  // namespace fusegrad::host
