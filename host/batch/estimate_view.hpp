#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "fusegrad/arrays.hpp"
#include "fusegrad/batches.hpp"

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

  [[nodiscard]] Estimate copy() const { return {{mean.begin(), mean.end()}, {cov.begin(), cov.end()}}; }
};

inline EstimateView view_of(const Estimate& estimate) { return {.mean = estimate.mean, .cov = estimate.cov}; }

inline EstimateView view_of(const InfoView& info) { return {.mean = info.mean, .cov = info.cov}; }

/// One row of `Gradients`.
struct GradientView {
  Status status;
  double cost = 0;  ///< This and the rest are set only if the status is ok.
  std::span<const double> grad_mean{};
  std::span<const double> grad_cov{};
  double grad_time = 0;
};

/// Row `row` of an array whose rows have `size` values.
inline std::span<const double> row_of(const std::vector<double>& values, std::size_t row, std::size_t size) {
  return std::span(values).subspan(row * size, size);
}

inline GradientView row_of(const Gradients<double>& all, std::size_t row, std::size_t dim) {
  return {.status = all.status[row],
          .cost = all.cost.empty() ? 0 : all.cost[row],
          .grad_mean = row_of(all.grad_mean, row, dim),
          .grad_cov = row_of(all.grad_cov, row, dim * dim)};
}

}  // namespace fusegrad::host
