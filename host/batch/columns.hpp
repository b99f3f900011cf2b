/// The arrays of one batch, as they fill up.
#pragma once

#include <unordered_map>
#include <vector>

#include "fusegrad/cost.hpp"
#include "fusegrad/sensors.hpp"
#include "fusegrad/target_table.hpp"
#include "host/batch/estimate_view.hpp"

namespace fusegrad::host {

/// `ok`, or why this estimate cannot join any batch.
Status admit(EstimateView estimate, const Sensors& sensors);

/// A group's axes are chosen here, so that estimates of different lengths can meet. This is the rest.
Sensors without_axes(Sensors sensors);

struct EstimateColumns {
  std::vector<double> mean;
  std::vector<double> cov;

  /// Only `axes` of it, unless that is empty.
  void append(EstimateView estimate, const std::vector<int>& axes = {});
};

/// What an estimate or a group is compared with.
struct Target {
  const Estimate* estimate = nullptr;  ///< Null for t = 0 and no T. It must outlive the batch's run.
  bool missing = false;                ///< There are targets, but none for this one.

  [[nodiscard]] Status fit(int dim) const;
  [[nodiscard]] bool has_cov() const { return estimate != nullptr && !estimate->cov.empty(); }
};

/// A message's target, and a group's. The table may be null.
Target target_in(const TargetTable* table, const Id& sender, const Id& object);
Target target_in(const TargetTable* table, const Id& object);

/// Each distinct target once, with what it leaves out written in, so that targets of every kind share a
/// batch.
struct TargetColumns {
  EstimateColumns rows;
  std::vector<Index> index;
  std::unordered_map<const Estimate*, Index> row_of;

  void append(const Estimate* target, const Cost& cost, std::size_t dim);
};

}  // namespace fusegrad::host
