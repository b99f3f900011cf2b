#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "fusegrad/arrays.hpp"
#include "fusegrad/messages.hpp"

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
};

inline EstimateView view_of(const Estimate& estimate) { return {.mean = estimate.mean, .cov = estimate.cov}; }

/// Estimates of one dimension, side by side as the engine takes them.
struct EstimateArrays {
  std::vector<double> mean;
  std::vector<double> cov;

  void append(EstimateView estimate) {
    mean.insert(mean.end(), estimate.mean.begin(), estimate.mean.end());
    cov.insert(cov.end(), estimate.cov.begin(), estimate.cov.end());
  }
};

/// Row `row` of an array whose rows have `size` values.
inline std::span<const double> row_of(const std::vector<double>& values, std::size_t row, std::size_t size) {
  return std::span(values).subspan(row * size, size);
}

template <class To, class From>
std::vector<To> cast_all(const std::vector<From>& values) {
  return {values.begin(), values.end()};
}

}  // namespace fusegrad::host
