#include "host/batch/group_batches.hpp"

#include <algorithm>
#include <deque>
#include <ranges>
#include <set>

#include "host/batch/precision.hpp"
#include "host/batch/soundness.hpp"

namespace fusegrad::host {
namespace {

/// Empty if there is no such result. Floats become doubles.
template <class T>
std::vector<T> take(Results& results, const std::string& name) {
  Results::Values& values = results.by_name[name];
  if (auto* own = std::get_if<std::vector<T>>(&values)) return std::move(*own);
  if constexpr (std::is_same_v<T, double>) return widened(std::get<std::vector<float>>(values));
  return {};
}

Gradients<double> take_gradients(Results results, const std::string& status) {
  return {take<double>(results, "cost"), take<double>(results, "grad_mean"),
          take<double>(results, "grad_cov"), take<Status>(results, status)};
}

}  // namespace

std::size_t GroupBatches::add(Index group, EstimateView member, const Estimate* target, Index sender) {
  if (std::cmp_greater_equal(group, groups_.size())) groups_.resize(group + 1);
  const bool fits =
      !member.well_formed() || Target{target}.fit(sensors_.kept_dim(member.dim())) == Status::ok;
  members_.push_back(fits ? place_member(group, member, sender)
                          : GroupRow{.status = Status::dimension_mismatch});
  return members_.size() - 1;
}

GroupBatches::GroupRow GroupBatches::place_member(Index group, EstimateView member, Index sender) {
  if (const Status status = admit(member, sensors_); status != Status::ok) return {.status = status};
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
  if (within_) batch.sender_of.push_back(sender);
  batch.members.append(member, sensors_.axes);
  batch.group_of.push_back(home.row);
  return {.row = static_cast<Index>(batch.group_of.size() - 1), .batch = &batch};
}

/// A group with members of several dimensions has a row in each of their batches. This keeps one of those
/// rows.
void GroupBatches::settle_dimensions(const Runtime& runtime) {
  if (rivals_.empty()) return;
  std::set<Index> mixed;
  for (const auto& [group, dim] : std::exchange(rivals_, {}) | std::views::keys) mixed.insert(group);
  std::map<int, std::vector<Status>> faults;
  for (const auto& [dim, batch] : batches_)
    faults[dim] = own_faults(runtime, within_.value_or(fusion_.rule), batch.members, dim,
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
                          const std::vector<std::string>& wrt, ArrayViews arrays,
                          std::map<std::string, const std::vector<double>*> in_precision) const {
  operation.sensors = without_axes(sensors_);
  operation.within = within_;
  arrays["mean"] = {batch.members.mean, {batch.group_of.size(), static_cast<std::size_t>(batch.dim)}};
  arrays["group"] = batch.group_of;
  if (within_) arrays["sender"] = batch.sender_of;
  in_precision["cov"] = &batch.members.cov;
  std::deque<std::vector<float>> narrowed;
  for (const auto& [name, values] : in_precision) {
    if (values->empty()) continue;
    arrays[name] =
        precision_ == Precision::f64 ? ArrayView(*values) : narrowed.emplace_back(as<float>(*values));
  }
  return runtime.apply(operation, arrays, wrt);
}

void GroupBatches::fuse(const Runtime& runtime) {
  settle_dimensions(runtime);
  std::vector<std::string> optional;
  if (fusion_.rule == Rule::information) optional = {"agreement", "freedom"};
  for (auto& [dim, batch] : batches_) {
    Results results = run(runtime, {.name = "fuse", .fusion = fusion_}, batch, optional);
    batch.fused = {.mean = take<double>(results, "fused_mean"),
                   .cov = take<double>(results, "fused_cov"),
                   .count = take<Index>(results, "count"),
                   .status = take<Status>(results, "fused_status"),
                   .member_status = take<Status>(results, "member_status"),
                   .agreement = take<double>(results, "agreement")};
    batch.freedom = take<Index>(results, "freedom");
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
  const std::size_t dim = place.batch->dim;
  return {.count = fused.count[place.row],
          .estimate = {row_of(fused.mean, place.row, dim), row_of(fused.cov, place.row, dim * dim)}};
}

Status GroupBatches::member_status(std::size_t member) const {
  const GroupRow& place = members_[member];
  return place.batch != nullptr ? place.batch->fused.member_status[place.row] : place.status;
}

void GroupBatches::evaluate(const Runtime& runtime, const Cost& cost,
                            const std::function<Target(Index)>& target_of) {
  settle_dimensions(runtime);
  for (auto& [dim, batch] : batches_) {
    batch.outcomes.assign(batch.groups.size(), {Status::dimension_mismatch, false});
    if (!cost.fits(dim)) continue;
    std::vector<Target> targets;
    TargetColumns columns;
    for (const Index group : batch.groups) {
      const Target& target = targets.emplace_back(cost.info().of_group ? Target() : target_of(group));
      columns.append(target.fit(dim) == Status::ok ? target.estimate : nullptr, cost, dim);
    }
    const auto against = [&](const std::vector<double>& target_cov) {
      return take_gradients(run(runtime, {"through", cost, fusion_}, batch, {"mean", "cov"},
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
        take_gradients(run(runtime, {.name = "fuse", .fusion = fusion_}, batch, {"mean", "cov"}, {},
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
  return row_of(without_cov ? batch.gradients_without_cov : batch.gradients, place.row, batch.dim);
}

}  // namespace fusegrad::host
