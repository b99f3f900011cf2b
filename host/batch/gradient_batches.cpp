#include "host/batch/gradient_batches.hpp"

#include "host/batch/precision.hpp"

namespace fusegrad::host {

std::size_t GradientBatches::add(const Cost& cost, const Sensors& sensors, EstimateView estimate,
                                 const Target& target) {
  const int dim = kept_dim(estimate, sensors);
  Place place{.status = admit(estimate, sensors)};
  if (place.status == Status::ok) place.status = target.fit(dim);
  if (place.status == Status::ok) {
    const bool no_target_cov = sensors.gate > 0 && !target.has_cov();
    auto found = batches_.find(std::tie(cost, dim, sensors, no_target_cov));
    if (found == batches_.end()) found = batches_.try_emplace(Key(cost, dim, sensors, no_target_cov)).first;
    Batch& batch = found->second;
    place.batch = &batch;
    place.row = static_cast<Index>(batch.targets.index.size());
    batch.dim = dim;
    batch.estimates.append(estimate, sensors.axes);
    batch.targets.append(target.estimate, cost, dim);
  }
  places_.push_back(place);
  return places_.size() - 1;
}

void GradientBatches::run(const Runtime& runtime, Precision precision) {
  for (auto& [key, batch] : batches_) {
    const auto& [cost, dim, sensors, no_target_cov] = key;
    if (no_target_cov) batch.targets.rows.cov.clear();
    batch.results = in_precision(precision, [&]<class Real>(Real) {
      return runtime.gradients<Real>(
          cost, {dim, batch.estimates.mean, as<Real>(batch.estimates.cov)},
          {batch.targets.rows.mean, as<Real>(batch.targets.rows.cov), batch.targets.index},
          without_axes(sensors));
    });
  }
}

GradientView GradientBatches::operator[](std::size_t number) const {
  const Place& place = places_[number];
  return place.batch != nullptr ? row_of(place.batch->results, place.row, place.batch->dim)
                                : GradientView{place.status};
}

}  // namespace fusegrad::host
