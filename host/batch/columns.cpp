#include "host/batch/columns.hpp"

#include <utility>

namespace fusegrad::host {

Status admit(EstimateView estimate, const Sensors& sensors) {
  if (!estimate.well_formed()) return Status::malformed;
  return sensors.fits(estimate.dim()) ? Status::ok : Status::dimension_mismatch;
}

Sensors without_axes(Sensors sensors) {
  sensors.axes.clear();
  return sensors;
}

void EstimateColumns::append(EstimateView estimate, const std::vector<int>& axes) {
  if (axes.empty()) {
    mean.insert(mean.end(), estimate.mean.begin(), estimate.mean.end());
    cov.insert(cov.end(), estimate.cov.begin(), estimate.cov.end());
  }
  for (const int i : axes) {
    mean.push_back(estimate.mean[i]);
    for (const int j : axes) cov.push_back(estimate.cov[i * estimate.dim() + j]);
  }
}

Status Target::fit(int dim) const {
  if (missing) return Status::no_target;
  return estimate == nullptr || std::cmp_equal(estimate->mean.size(), dim) ? Status::ok
                                                                           : Status::dimension_mismatch;
}

void TargetColumns::append(const Estimate* target, const Cost& cost, std::size_t dim) {
  const auto [entry, is_new] = row_of.try_emplace(target, static_cast<Index>(row_of.size()));
  index.push_back(entry->second);
  if (!is_new) return;
  Estimate complete = target != nullptr ? *target : Estimate{.mean = std::vector<double>(dim)};
  if (complete.cov.empty()) {
    complete.cov.resize(dim * dim);
    for (std::size_t i = 0; i < dim; ++i) complete.cov[i * dim + i] = cost.info().default_target_variance;
  }
  rows.append(view_of(complete));
}

Target target_in(const TargetTable* table, const Id& sender, const Id& object) {
  const Estimate* found = table != nullptr ? table->find(sender, object) : nullptr;
  return {.estimate = found, .missing = table != nullptr && found == nullptr};
}

Target target_in(const TargetTable* table, const Id& object) {
  const Estimate* found = table != nullptr ? table->find(object) : nullptr;
  return {.estimate = found, .missing = table != nullptr && found == nullptr};
}

}  // namespace fusegrad::host
