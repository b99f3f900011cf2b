#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "fusegrad/arrays.hpp"
#include "fusegrad/batches.hpp"
#include "fusegrad/runtime.hpp"
#include "fusegrad/sensors.hpp"

namespace fusegrad::host {

/// One estimate, wherever it is stored.
struct EstimateView {
  std::span<const double> mean;
  std::span<const double> cov;

  [[nodiscard]] int dim() const { return static_cast<int>(mean.size()); }

  /// Whether the engine can take it.
  [[nodiscard]] bool well_formed() const {
    return !mean.empty() && mean.size() <= kMaxDim && cov.size() == mean.size() * mean.size();
  }

  /// Returns `ok`, or why the estimate cannot join any batch.
  [[nodiscard]] Status fit(const Sensors& sensors) const {
    if (!well_formed()) return Status::malformed;
    const bool names_no_axis = sensors.axes.empty() && sensors.angles.empty();
    return names_no_axis || sensors.fits(dim()) ? Status::ok : Status::dimension_mismatch;
  }

  [[nodiscard]] Estimate copy() const { return {{mean.begin(), mean.end()}, {cov.begin(), cov.end()}}; }
};

inline EstimateView view_of(const Estimate& estimate) { return {.mean = estimate.mean, .cov = estimate.cov}; }

inline EstimateView view_of(const InfoView& info) { return {.mean = info.mean, .cov = info.cov}; }

inline EstimateView view_of(const MessageBatch& messages, std::size_t row) {
  return {.mean = messages.mean[row], .cov = messages.cov[row]};
}

/// Estimates of one dimension, as the engine takes them.
struct EstimateColumns {
  std::vector<double> mean;
  std::vector<double> cov;

  /// Appends only `axes` of the estimate, unless that list is empty.
  void append(EstimateView estimate, const std::vector<int>& axes = {}) {
    if (axes.empty()) {
      mean.insert(mean.end(), estimate.mean.begin(), estimate.mean.end());
      cov.insert(cov.end(), estimate.cov.begin(), estimate.cov.end());
    }
    for (const int i : axes) {
      mean.push_back(estimate.mean[i]);
      for (const int j : axes) cov.push_back(estimate.cov[i * estimate.dim() + j]);
    }
  }

  void clear() {
    mean.clear();
    cov.clear();
  }
};

/// Row `row` of an array whose rows have `size` values.
inline std::span<const double> row_of(const std::vector<double>& values, std::size_t row, std::size_t size) {
  return std::span(values).subspan(row * size, size);
}

/// Returns each estimate's own fault, whatever its group. With `must_invert`, a covariance must be positive
/// definite and may leave axes unmeasured, as `RuleInfo::inverts_members` asks.
std::vector<Status> screen(const Runtime& runtime, const EstimateColumns& estimates, int dim,
                           bool must_invert, double min_variance = 0, Precision precision = Precision::f64);

}  // namespace fusegrad::host
