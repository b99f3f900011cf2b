#include "host/batch/group_batches.hpp"

#include <algorithm>

#include "host/batch/precision.hpp"

namespace fusegrad::host {

std::size_t GroupBatches::add(Index group, EstimateView member, const Estimate* target) {
  if (std::cmp_greater_equal(group, groups_.size())) groups_.resize(group + 1);
  const bool fits =
      !member.well_formed() || Target{target}.fit(sensors_.kept_dim(member.dim())) == Status::ok;
  members_.push_back(fits ? place_member(group, member) : GroupRow{.status = Status::dimension_mismatch});
  return members_.size() - 1;
}

GroupBatches::GroupRow GroupBatches::place_member(Index group, EstimateView member) {
  if (const Status status = admit(member, sensors_); status != Status::ok) return {.status = status};
  const int dim = sensors_.kept_dim(member.dim());
  if (dim > fusion_.max_dim()) return {.status = Status::dimension_mismatch};
  GroupRow& home = groups_[group];
  if (home.batch == nullptr) {
    home.batch = &batches_[dim];
    home.batch->dim = dim;
    home.row = static_cast<Index>(home.batch->groups.size());
    home.batch->groups.push_back(group);
  }
  GroupColumns& batch = *home.batch;
  if (dim != batch.dim) return {.status = Status::dimension_mismatch};
  batch.members.append(member, sensors_.axes);
  batch.group_of.push_back(home.row);
  return {.row = static_cast<Index>(batch.group_of.size() - 1), .batch = &batch};
}

void GroupBatches::fuse(const Runtime& runtime) {
  for (auto& [dim, batch] : batches_) {
    batch.fused = in_precision(precision_, [&]<class Real>(Real) {
      return runtime.fuse<Real>(fusion_, {dim, batch.members.mean, as<Real>(batch.members.cov)},
                                batch.group_of, without_axes(sensors_));
    });
  }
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
  for (auto& [dim, batch] : batches_) {
    batch.outcomes.assign(batch.groups.size(), {Status::dimension_mismatch, false});
    if (!cost.fits(dim)) continue;
    std::vector<Target> targets;
    TargetColumns columns;
    for (const Index group : batch.groups) {
      const Target& target = targets.emplace_back(cost.info().of_group ? Target() : target_of(group));
      columns.append(target.fit(dim) == Status::ok ? target.estimate : nullptr, cost, dim);
    }
    const auto run = [&](const std::vector<double>& target_cov) {
      return in_precision(precision_, [&]<class Real>(Real) {
        return runtime.gradients_through<Real>(
            cost, fusion_, {dim, batch.members.mean, as<Real>(batch.members.cov)}, batch.group_of,
            {columns.rows.mean, as<Real>(target_cov), columns.index}, without_axes(sensors_));
      });
    };
    // The costs that an expression names each have their own default T, so no one default can be written in.
    const auto wants_none = [&](const Target& target) { return cost.is_expression() && !target.has_cov(); };
    if (!std::ranges::all_of(targets, wants_none)) batch.gradients = run(columns.rows.cov);
    if (std::ranges::any_of(targets, wants_none)) batch.gradients_without_cov = run({});
    batch.outcomes.clear();
    for (const Target& target : targets) batch.outcomes.push_back({target.fit(dim), wants_none(target)});
  }
}

void GroupBatches::pull_back(const Runtime& runtime, const std::function<GradientView(Index)>& gradient_of) {
  for (auto& [dim, batch] : batches_) {
    std::vector<double> grad_mean(batch.fused.mean.size());
    std::vector<double> grad_cov(batch.fused.cov.size());
    for (std::ptrdiff_t row = 0; const Index group : batch.groups) {
      const GradientView gradient = gradient_of(group);
      std::ranges::copy(gradient.grad_mean, grad_mean.begin() + row * dim);
      std::ranges::copy(gradient.grad_cov, grad_cov.begin() + row * dim * dim);
      ++row;
    }
    batch.gradients = in_precision(precision_, [&]<class Real>(Real) {
      return runtime.pull_back<Real>(fusion_, {dim, batch.members.mean, as<Real>(batch.members.cov)},
                                     batch.group_of, {as<Real>(grad_mean), as<Real>(grad_cov)},
                                     without_axes(sensors_));
    });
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
