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
  const auto [entry, is_new] = row_of->of.try_emplace(target, static_cast<Index>(row_of->of.size()));
  index.push_back(entry->second);
  if (!is_new) return;
  if (target != nullptr) rows.append(view_of(*target));
  rows.mean.resize(row_of->of.size() * dim);
  const std::size_t start = rows.cov.size();
  rows.cov.resize(rows.mean.size() * dim);
  for (std::size_t at = start; at < rows.cov.size(); at += dim + 1)
    rows.cov[at] = cost.info().default_target_variance;
}

void TargetColumns::clear() {
  rows.clear();
  index.clear();
  const std::size_t expected = row_of->of.size();
  row_of = std::make_unique<Rows>();
  row_of->of.reserve(expected);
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
