#include "host/batch/fusion_batches.hpp"

#include <utility>

namespace fusegrad::host {

void FusionBatches::add(Index group, EstimateView member) {
  if (std::cmp_greater_equal(group, groups_.size())) groups_.resize(group + 1);
  members_.push_back(place_member(groups_[group], member));
}

FusionBatches::Place FusionBatches::place_member(Place& group, EstimateView member) {
  if (!member.well_formed()) return {.status = Status::malformed};
  if (group.batch == nullptr) {
    group.batch = &batches_.try_emplace(member.dim(), member.dim()).first->second;
    group.row = group.batch->group_count++;
  }
  Batch& batch = *group.batch;
  if (member.dim() != batch.dim) return {.status = Status::dimension_mismatch};
  batch.members.append(member);
  batch.group_of.push_back(group.row);
  return {.row = static_cast<Index>(batch.group_of.size() - 1), .batch = &batch};
}

void FusionBatches::run(const Runtime& runtime, Rule rule, Precision precision) {
  for (auto& [dim, batch] : batches_) {
    if (precision == Precision::f64) {
      runtime.fuse<double>(rule, {dim, batch.members.mean, batch.members.cov}, batch.group_of, batch.results);
      continue;
    }
    auto single = runtime.fuse<float>(rule, {dim, batch.members.mean, cast_all<float>(batch.members.cov)},
                                      batch.group_of);
    batch.results = {.mean = std::move(single.mean),
                     .cov = cast_all<double>(single.cov),
                     .count = std::move(single.count),
                     .status = std::move(single.status),
                     .member_status = std::move(single.member_status)};
  }
}

FusedView FusionBatches::group(Index group) const {
  const Place& place = groups_[group];
  if (place.batch == nullptr) return {};
  const Fused<double>& results = place.batch->results;
  const std::size_t dim = place.batch->dim;
  return {.count = results.count[place.row],
          .estimate = {row_of(results.mean, place.row, dim), row_of(results.cov, place.row, dim * dim)}};
}

Status FusionBatches::member_status(std::size_t member) const {
  const Place& place = members_[member];
  return place.batch != nullptr ? place.batch->results.member_status[place.row] : place.status;
}

}  // namespace fusegrad::host
