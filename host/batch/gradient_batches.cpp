#include "host/batch/gradient_batches.hpp"

namespace fusegrad::host {
namespace {

Status fit(EstimateView estimate, const TargetTable* targets, const Estimate* target) {
  if (!estimate.well_formed()) return Status::malformed;
  if (targets == nullptr) return Status::ok;
  if (target == nullptr) return Status::no_target;
  return target->mean.size() == estimate.mean.size() ? Status::ok : Status::dimension_mismatch;
}

}  // namespace

/// What a target leaves out is written in, so that targets of every kind share a batch.
Index GradientBatches::Batch::row_of_target(const Estimate* target) {
  const auto [entry, is_new] = target_rows.try_emplace(target, static_cast<Index>(target_rows.size()));
  if (!is_new) return entry->second;
  const std::size_t size = dim;
  Estimate complete = target != nullptr ? *target : Estimate{.mean = std::vector<double>(size)};
  if (complete.cov.empty()) {
    complete.cov.resize(size * size);
    for (std::size_t i = 0; i < size; ++i) complete.cov[i * size + i] = cost.info().default_target_variance;
  }
  targets.append(view_of(complete));
  return entry->second;
}

std::size_t GradientBatches::add(const Cost& cost, EstimateView estimate, const TargetTable* targets,
                                 const Id& sender, const Id& object) {
  const Estimate* target = targets != nullptr ? targets->find(sender, object) : nullptr;
  Place place{.status = fit(estimate, targets, target)};
  if (place.status == Status::ok) {
    Batch& batch = batches_.try_emplace({cost.index(), estimate.dim()}, cost, estimate.dim()).first->second;
    place.batch = &batch;
    place.row = static_cast<Index>(batch.target_index.size());
    batch.estimates.append(estimate);
    batch.target_index.push_back(batch.row_of_target(target));
  }
  places_.push_back(place);
  return places_.size() - 1;
}

void GradientBatches::run(const Runtime& runtime, Precision precision) {
  for (auto& [key, batch] : batches_) {
    if (precision == Precision::f64) {
      runtime.gradients<double>(batch.cost, {batch.dim, batch.estimates.mean, batch.estimates.cov},
                                {batch.targets.mean, batch.targets.cov, batch.target_index}, batch.results);
      continue;
    }
    auto single = runtime.gradients<float>(
        batch.cost, {batch.dim, batch.estimates.mean, cast_all<float>(batch.estimates.cov)},
        {batch.targets.mean, cast_all<float>(batch.targets.cov), batch.target_index});
    batch.results = {.cost = cast_all<double>(single.cost),
                     .grad_mean = cast_all<double>(single.grad_mean),
                     .grad_cov = cast_all<double>(single.grad_cov),
                     .status = std::move(single.status)};
  }
}

GradientView GradientBatches::operator[](std::size_t number) const {
  const Place& place = places_[number];
  if (place.batch == nullptr) return {.status = place.status};
  const Gradients<double>& results = place.batch->results;
  const std::size_t dim = place.batch->dim;
  return {.status = results.status[place.row],
          .cost = results.cost[place.row],
          .grad_mean = row_of(results.grad_mean, place.row, dim),
          .grad_cov = row_of(results.grad_cov, place.row, dim * dim)};
}

}  // namespace fusegrad::host
