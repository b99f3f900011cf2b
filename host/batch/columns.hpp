/// The arrays of one batch, as they fill up.
#pragma once

#include <memory>
#include <memory_resource>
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

  void clear() {
    mean.clear();
    cov.clear();
  }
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
  /// Held apart so that the columns can move. A step may have a target for each message.
  struct Rows {
    std::pmr::monotonic_buffer_resource memory;
    std::pmr::unordered_map<const Estimate*, Index> of{&memory};
  };
  std::unique_ptr<Rows> row_of = std::make_unique<Rows>();

  void append(const Estimate* target, const Cost& cost, std::size_t dim);
  void clear();
};

}  // namespace fusegrad::host
