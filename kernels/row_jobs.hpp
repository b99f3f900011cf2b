/// Light work on each row by itself, which every back end runs as a plain loop or a thread for each row.
#pragma once

#include <cmath>
#include <cstddef>

#include "kernels/steps/results.hpp"

namespace fusegrad::kernels {

/// Copies estimates with only some of their axes, and with a floor under their variances.
template <class Real>
struct ChooseAxes {
  EstimateRows<Real> from;
  std::size_t from_dim;
  const int* axes;  ///< Null for all
  std::size_t dim;
  Real min_variance;
  double* mean;
  Real* cov;

  FUSEGRAD_KERNEL void operator()(std::size_t row) const {
    const auto axis = [this](std::size_t i) -> std::size_t { return axes != nullptr ? axes[i] : i; };
    for (std::size_t i = 0; i < dim; ++i) {
      mean[row * dim + i] = from.mean[row * from.mean_stride + axis(i)];
      for (std::size_t j = 0; j < dim; ++j) {
        const Real entry = from.cov[row * from.cov_stride + axis(i) * from_dim + axis(j)];
        cov[(row * dim + i) * dim + j] = i == j && entry >= 0 ? max(entry, min_variance) : entry;
      }
    }
  }
};

/// Multiplies results by `scale`, and then shortens a gradient that is longer than `limit`.
template <class Real>
struct Rescale {
  GradientRows<Real> out;
  std::size_t dim;
  double scale;
  double limit;

  FUSEGRAD_KERNEL void operator()(std::size_t row) const {
    if (out.status[row] != Status::ok) return;
    double largest = 0;
    each_entry(row, [&](Real entry) { largest = max<double>(largest, std::abs(entry)); });
    double squares = 0;
    each_entry(row, [&](Real entry) { squares += largest > 0 ? (entry / largest) * (entry / largest) : 0; });
    const double most = largest > 0 ? limit / std::sqrt(squares) / largest : 0;
    const double factor = std::copysign(min(std::abs(scale), most), scale);
    each_entry(row, [&](Real& entry) { entry = static_cast<Real>(entry * factor); });
    const double value = out.value[row] * scale;
    out.value[row] = static_cast<Real>(value);
    if (max(std::abs(value), largest * std::abs(factor)) > kLargest<Real>)
      out.status[row] = Status::not_finite;
    blank_if_faulty(out, static_cast<Index>(row), static_cast<int>(dim));
  }

 private:
  template <class Action>
  FUSEGRAD_KERNEL void each_entry(std::size_t row, const Action& action) const {
    for (std::size_t k = 0; k < dim; ++k) action(out.grad_mean[row * dim + k]);
    for (std::size_t k = 0; k < dim * dim; ++k) action(out.grad_cov[row * dim * dim + k]);
  }
};

}  // namespace fusegrad::kernels
