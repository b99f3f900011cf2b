/// Light work on each row of an array by itself.
#pragma once

#include <cmath>
#include <cstddef>

#include "kernels/jobs.hpp"
#include "kernels/launch.hpp"

namespace fusegrad::kernels {

template <class Real, class Rows>
FUSEGRAD_RARE void blank_if_faulty(const GradientRows<Real>& out, Rows rows, std::size_t dim) {
  blank_where_faulty(out.status, rows, out.value, 1);
  blank_where_faulty(out.status, rows, out.grad_mean, dim);
  blank_where_faulty(out.status, rows, out.grad_cov, dim * dim);
  blank_where_faulty(out.status, rows, out.grad_weight, 1);
}

template <class Real>
FUSEGRAD_KERNEL void blank_if_faulty(const GradientRows<Real>& out, Index row, std::size_t dim) {
  if (out.status[row] != Status::ok) blank_if_faulty(out, Rows<Real>{row}, dim);
}

/// Where an item's row of an operand starts.
template <class T>
FUSEGRAD_KERNEL const T* row_of(const Operand& operand, Index item) {
  return operand.as<T>() + (operand.index != nullptr ? operand.index[item] : item) * operand.stride;
}

/// Copies estimates with only some of their axes, and with a floor under their variances.
template <class Real>
struct ChooseAxes {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  Operand from_mean;
  Operand from_cov;
  std::size_t from_dim;
  const int* axes;  ///< Null for all
  std::size_t dim;
  Real min_variance;
  double* mean;
  Real* cov;

  FUSEGRAD_KERNEL void operator()(Index row) const {
    const auto axis = [this](std::size_t i) -> std::size_t { return axes != nullptr ? axes[i] : i; };
    const auto* given_mean = row_of<double>(from_mean, row);
    const auto* given_cov = row_of<Real>(from_cov, row);
    for (std::size_t i = 0; i < dim; ++i) {
      mean[row * dim + i] = given_mean[axis(i)];
      for (std::size_t j = 0; j < dim; ++j) {
        const Real entry = given_cov[axis(i) * from_dim + axis(j)];
        cov[(row * dim + i) * dim + j] = i == j && entry >= 0 ? max(entry, min_variance) : entry;
      }
    }
  }
};

/// Multiplies a cost and its gradients by `scale`, shortens a gradient that is then longer than `limit`, and
/// multiplies the gradient by the loss's own with respect to that cost.
template <class Real>
struct Rescale {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  GradientRows<Real> out;
  std::size_t dim;
  double scale;
  double limit;
  Operand grad_cost;  ///< Null counts as 1.

  FUSEGRAD_KERNEL void operator()(Index row) const {
    if (out.status[row] != Status::ok) return;
    double largest = 0;
    each_entry(row, [&](Real entry) { largest = max<double>(largest, std::abs(entry)); });
    largest = max_among<Among::crew>(largest);
    double squares = 0;
    each_entry(row, [&](Real entry) { squares += largest > 0 ? (entry / largest) * (entry / largest) : 0; });
    squares = sum_among<Among::crew>(squares);
    const double most = largest > 0 ? limit / std::sqrt(squares) / largest : 0;
    const double at_cost = grad_cost.data != nullptr ? *row_of<Real>(grad_cost, row) : 1;
    const double factor = std::copysign(min(std::abs(scale), most), scale) * at_cost;
    each_entry(row, [&](Real& entry) { entry = static_cast<Real>(entry * factor); });
    FUSEGRAD_ONCE(crew) {
      if (out.grad_weight != nullptr)
        out.grad_weight[row] = static_cast<Real>(out.grad_weight[row] * scale * at_cost);
      const double value = out.value != nullptr ? out.value[row] * scale : 0;
      if (out.value != nullptr) out.value[row] = static_cast<Real>(value);
      if (!(max(std::abs(value), largest * std::abs(factor)) <= kLargest<Real>))
        out.status[row] = Status::not_finite;
    }
    blank_if_faulty(out, row, dim);
  }

 private:
  template <class Action>
  FUSEGRAD_KERNEL void each_entry(Index row, const Action& action) const {
    const int size = static_cast<int>(dim);
    FUSEGRAD_OWN(crew, k, 0, out.grad_mean != nullptr ? size : 0) action(out.grad_mean[row * dim + k]);
    FUSEGRAD_OWN(crew, k, 0, out.grad_cov != nullptr ? size * size : 0)
      action(out.grad_cov[row * dim * dim + k]);
  }
};

/// `Rescale` with a crew for each row, where a matrix is too much for one CUDA thread.
template <class Real>
struct RescaleTogether {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::scalar};

  Rescale<Real> rescale;

  template <class Dim>
  FUSEGRAD_KERNEL void operator()(const Tile<Real, Dim>& tile) const {
    rescale(tile.rows()[0]);
  }
};

/// Sets aside the good members of each group that has a fault.
template <class Real>
struct InheritFaults {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  const Index* group_of;
  const Status* group_status;
  GradientRows<Real> out;
  std::size_t dim;

  FUSEGRAD_KERNEL void operator()(Index member) const {
    if (out.status[member] != Status::ok) return;
    out.status[member] = group_status[group_of[member]];
    blank_if_faulty(out, member, dim);
  }
};

/// Numbers the items 0, 0, … 1, 1, …: each number `repeats` times, and from 0 again on reaching `period`.
struct Enumerate {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  Index repeats;
  Index period;
  Index* numbers;

  FUSEGRAD_KERNEL void operator()(Index item) const { numbers[item] = item / repeats % period; }
};

/// Rounds float64 sums to the call's precision. Each may come in several parts, or in none.
template <class Real>
struct RoundSums {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  const double* sums;
  std::size_t width;
  Real* out;
  Index parts;
  std::size_t part_stride = 0;

  FUSEGRAD_KERNEL void operator()(Index row) const {
    for (std::size_t k = row * width; k < (row + 1) * width; ++k) {
      double sum = 0;
      for (Index part = 0; part < parts; ++part) sum += sums[part * part_stride + k];
      out[k] = static_cast<Real>(sum);
    }
  }
};

}  // namespace fusegrad::kernels
