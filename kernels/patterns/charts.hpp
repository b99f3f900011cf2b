/// Takes orientations into the chart in which an operation can treat them as plain axes, and out again.
#pragma once

#include <cmath>
#include <cstddef>
#include <limits>

#include "kernels/patterns/rows.hpp"

namespace fusegrad::kernels {

template <class Number = double, class T>
FUSEGRAD_KERNEL Vector3<Number> part_of_row(const T* row, const Triple& at, std::size_t stride = 1) {
  return {row[at.axis[0] * stride], row[at.axis[1] * stride], row[at.axis[2] * stride]};
}

template <class T, class Number>
FUSEGRAD_KERNEL void set_part_of_row(T* row, const Triple& at, const Vector3<Number>& value,
                                     std::size_t stride = 1) {
  for (int i = 0; i < 3; ++i) row[at.axis[i] * stride] = static_cast<T>(value[i]);
}

/// S becomes J S Jᵀ, where J is the identity but for this block.
template <class T, class Number>
FUSEGRAD_NOINLINE void carry_in_place(T* cov, int dim, const Triple& at, const Matrix3<Number>& jacobian) {
  for (int j = 0; j < dim; ++j)
    set_part_of_row(cov + j, at, times(jacobian, part_of_row<Number>(cov + j, at, dim)), dim);
  for (int i = 0; i < dim; ++i)
    set_part_of_row(cov + i * dim, at, times(jacobian, part_of_row<Number>(cov + i * dim, at)));
  for (int k = 0; k < 3; ++k) {
    const int i = at.axis[k];
    const int j = at.axis[(k + 1) % 3];
    cov[i * dim + j] = cov[j * dim + i];
  }
}

/// Estimates that have an orientation.
template <class Real>
struct Oriented {
  Operand mean;
  Operand cov;  ///< May be null.
  int dim;
  Triple at;

  /// How many of the orientation's axes are measured. It is 0 for an estimate with a fault.
  [[nodiscard]] FUSEGRAD_NOINLINE int measured(Index row) const {
    if (cov.data == nullptr) return 3;
    const Real* own = row_of<Real>(cov, row);
    if (diagnose<true>(row_of<double>(mean, row), own, dim) != Status::ok) return 0;
    int count = 0;
    for (const int axis : at.axis) count += own[axis * (dim + 1)] < kUnmeasuredVariance<Real> ? 1 : 0;
    return count;
  }

  [[nodiscard]] FUSEGRAD_KERNEL Vector3<double> numbers(Index row) const {
    return part_of_row(row_of<double>(mean, row), at);
  }
};

/// Copies estimates into another chart. One that has a fault, lacks an angle or has a centre of NaN stays as
/// it is, for the operation to judge.
template <class Real>
struct Recast {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  Oriented<Real> given;
  ChangeOfChart change;
  Operand centre{};  ///< For a local chart
  Triple centre_at{{0, 1, 2}};
  double* mean = nullptr;  ///< Each of these three may be null.
  Real* cov = nullptr;
  Status* status = nullptr;  ///< A fault where a rotation vector lacks an axis

  [[nodiscard]] FUSEGRAD_KERNEL Vectors<double, 2> inputs(Index row) const {
    return {given.numbers(row),
            centre.data != nullptr ? part_of_row(row_of<double>(centre, row), centre_at) : Vector3<double>{}};
  }

  [[nodiscard]] FUSEGRAD_KERNEL bool changes(Index row) const {
    return given.measured(row) == 3 && !std::isnan(inputs(row)[1][0]);
  }

  FUSEGRAD_KERNEL void operator()(Index row) const {
    const std::size_t dim = given.dim;
    double* own_mean = mean != nullptr ? mean + row * dim : nullptr;
    Real* own_cov = cov != nullptr ? cov + row * dim * dim : nullptr;
    for (std::size_t k = 0; mean != nullptr && k < dim; ++k) own_mean[k] = row_of<double>(given.mean, row)[k];
    for (std::size_t k = 0; cov != nullptr && k < dim * dim; ++k)
      own_cov[k] = row_of<Real>(given.cov, row)[k];
    if (status != nullptr) {
      const bool is_partial = change.from == Chart::vector && given.measured(row) % 3 != 0;
      status[row] = is_partial ? Status::dimension_mismatch : Status::ok;
      if (is_partial) blank(mean, row, dim);
    }
    if (!changes(row)) return;
    const auto results = change(inputs(row));
    if (mean != nullptr) set_part_of_row(own_mean, given.at, results[0]);
    if (cov != nullptr) carry_in_place(own_cov, given.dim, given.at, matrix_at(results, 1));
  }
};

template <class Real>
struct PullBackRecast {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  Recast<Real> forward;
  Operand grad_new_mean;
  Operand grad_new_cov;  ///< Null counts as 0.
  Real* grad_mean;       ///< Each of these three may be null.
  Real* grad_cov;
  double* grad_centre;  ///< [rows, 3]

  FUSEGRAD_KERNEL void operator()(Index row) const {
    const auto& [mean, cov, dim, at] = forward.given;
    const std::size_t size = dim;
    Real* own_mean = grad_mean != nullptr ? grad_mean + row * size : nullptr;
    Real* own_cov = grad_cov != nullptr ? grad_cov + row * size * size : nullptr;
    for (int k = 0; grad_mean != nullptr && k < dim; ++k) own_mean[k] = row_of<Real>(grad_new_mean, row)[k];
    for (int k = 0; grad_cov != nullptr && k < dim * dim; ++k) own_cov[k] = at_new_cov(row, k / dim, k % dim);
    Vectors<double, 2> found{};
    if (forward.changes(row)) {
      const auto inputs = forward.inputs(row);
      const Matrix3<double> jacobian = matrix_at(forward.change(inputs), 1);
      const Matrix3<double> grad_jacobian =
          grad_new_cov.data != nullptr ? at_jacobian(row, jacobian) : Matrix3<double>{};
      const Vectors<double, 4> at_results{part_of_row(row_of<Real>(grad_new_mean, row), at), grad_jacobian[0],
                                          grad_jacobian[1], grad_jacobian[2]};
      found = pull_back_on_lanes(forward.change, inputs, at_results, grad_centre != nullptr ? 6 : 3);
      if (grad_mean != nullptr) set_part_of_row(own_mean, at, found[0]);
      if (grad_cov != nullptr) carry_in_place(own_cov, dim, at, transpose(jacobian));
    }
    if (grad_centre != nullptr)
      set_part_of_row(grad_centre + 3 * static_cast<std::size_t>(row), {{0, 1, 2}}, found[1]);
  }

 private:
  [[nodiscard]] FUSEGRAD_KERNEL Real at_new_cov(Index row, int i, int j) const {
    if (grad_new_cov.data == nullptr) return 0;
    const Real* given = row_of<Real>(grad_new_cov, row);
    return (given[i * forward.given.dim + j] + given[j * forward.given.dim + i]) / 2;
  }

  /// The orientation's block of 2 G J S.
  [[nodiscard]] FUSEGRAD_NOINLINE Matrix3<double> at_jacobian(Index row,
                                                              const Matrix3<double>& jacobian) const {
    const auto& [mean, cov, dim, at] = forward.given;
    const Real* own = row_of<Real>(cov, row);
    const auto loss_at = [&](int k) {
      const int* axis = forward.given.at.axis;
      return Vector3<double>{at_new_cov(row, axis[0], k), at_new_cov(row, axis[1], k),
                             at_new_cov(row, axis[2], k)};
    };
    const Matrix3<double> turned =
        times(Matrix3<double>{loss_at(at.axis[0]), loss_at(at.axis[1]), loss_at(at.axis[2])}, jacobian);
    Matrix3<double> sum{};
    for (int k = 0; k < dim; ++k) {
      if (own[k * (dim + 1)] >= kUnmeasuredVariance<Real>) continue;
      Vector3<double> column = loss_at(k);
      for (int i = 0; i < 3; ++i) column = at.axis[i] == k ? turned[i] : column;
      for (int j = 0; j < 3; ++j) sum[j] = sum[j] + (2.0 * own[k * dim + at.axis[j]]) * column;
    }
    return sum;
  }
};

/// The centre of each group's chart: the sum of its members' quaternions, each with the sign that agrees with
/// the sum so far.
///
/// The centre is NaN, so that the group keeps its angles as they are, if some member has only some of them.
/// So it is if none knows its whole rotation, as when each gives its tilt a variance of 1e6. The fusion could
/// then use a huge tilt to absorb a difference of yaw.
template <class Real>
struct FindCentres {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  Groups groups;
  Oriented<Real> members;
  Chart chart;
  bool weighs;           ///< Whether precise members count for more
  const Status* status;  ///< If not null, only members that are `ok` count. With none, the centre stays.
  double* centres;       ///< [G, 3], as rotation vectors

  /// Calls `action(member, term)` for each term, and returns their sum.
  template <class Action>
  [[nodiscard]] FUSEGRAD_KERNEL Quaternion<double> sum(Index group, const Action& action) const {
    constexpr Quaternion<double> kNone{std::numeric_limits<double>::quiet_NaN(), {}};
    Quaternion<double> total{};
    double least = kInfinity<double>;
    for (Index at = groups.offsets[group]; at < groups.offsets[group + 1]; ++at) {
      const Index member = groups.member_at(at);
      const int measured = status == nullptr || status[member] == Status::ok ? members.measured(member) : 0;
      if (measured % 3 != 0 && chart == Chart::angles) return kNone;
      if (measured < 3) continue;
      const double spread = spread_of(member);
      least = min(least, spread);
      // About 1/(σ² + 0.01). As a power of two it has no gradient, and any centre nearby serves as well.
      const double size = weighs ? std::ldexp(1.0, -std::ilogb(spread + 0.01)) : 1;
      const auto [w, v] = rotation_at(chart, members.numbers(member));
      const double weight = std::copysign(size, w * total.w + dot(v, total.v));
      action(member, Quaternion<double>{weight * w, weight * v});
      total = {total.w + weight * w, total.v + weight * v};
    }
    return chart == Chart::angles && least > 3 * kPi * kPi && least < kInfinity<double> ? kNone : total;
  }

  FUSEGRAD_KERNEL void operator()(Index group) const {
    const auto [w, v] = sum(group, [](Index, const Quaternion<double>&) {});
    const double length = std::sqrt(w * w + dot(v, v));
    if (length == 0 && status != nullptr) return;
    set_part_of_row(centres + 3 * static_cast<std::size_t>(group), {{0, 1, 2}},
                    length == 0 ? Vector3<double>{} : log_of<double>({w / length, (1 / length) * v}));
  }

 private:
  /// The sum of its variances about the fixed axes, up to a limit.
  [[nodiscard]] FUSEGRAD_NOINLINE double spread_of(Index member) const {
    const Matrix3<double> axes = axes_at(chart, members.numbers(member));
    const Real* cov = row_of<Real>(members.cov, member);
    double spread = 0;
    for (int i = 0; i < 3; ++i)
      spread += dot(axes[i], times(axes, part_of_row(cov + members.at.axis[i] * members.dim, members.at)));
    return min(max(spread, 0.0), 1e9);
  }
};

/// Adds to each member's gradient what reaches it through its group's centre.
template <class Real>
struct PullBackCentres {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  FindCentres<Real> forward;
  const double* of_members;  ///< The gradients at each member's copy of the centre
  const double* of_groups;   ///< The gradients at the fused estimate's copy. May be null.
  Real* grad_mean;

  FUSEGRAD_KERNEL void operator()(Index group) const {
    const Groups& groups = forward.groups;
    const auto row = [](const double* all, std::size_t at) { return part_of_row(all + 3 * at, {{0, 1, 2}}); };
    Vector3<double> total = of_groups != nullptr ? row(of_groups, group) : Vector3<double>{};
    for (Index at = groups.offsets[group]; at < groups.offsets[group + 1]; ++at) {
      const Vector3<double> own = row(of_members, groups.member_at(at));
      if (std::isfinite(dot(own, own))) total = total + own;
    }
    const Vector3<double> centre = row(forward.centres, group);
    if (std::isnan(centre[0])) return;
    const Vector3<double> torque = times(transpose(inverse(jacobian_of(centre))), total);
    const Quaternion<double> sum = forward.sum(group, [](Index, const Quaternion<double>&) {});
    const auto add_share = [&](Index member, const Quaternion<double>& term) {
      const auto [w, v] = term * sum.inverse();
      const Vector3<double> share =
          (1 / (sum.w * sum.w + dot(sum.v, sum.v))) * (w * torque + cross(v, torque));
      Real* own = grad_mean + member * static_cast<std::size_t>(forward.members.dim);
      const Matrix3<double> steps = steps_at(forward.chart, forward.members.numbers(member));
      set_part_of_row(own, forward.members.at,
                      part_of_row(own, forward.members.at) + times(transpose(steps), share));
    };
    static_cast<void>(forward.sum(group, add_share));
  }
};

/// Adds to each target's gradient what reaches it as the centre of a chart.
template <class Real>
struct PullBackToTargets {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  const double* of_estimates;
  const double* of_targets;
  double scale;
  Operand grad_cost;  ///< Null counts as 1. The estimates' part still lacks these two factors.
  std::size_t dim;
  Triple at;
  Real* grad_mean;

  FUSEGRAD_KERNEL void operator()(Index row) const {
    const double weight = scale * (grad_cost.data != nullptr ? *row_of<Real>(grad_cost, row) : 1);
    for (std::size_t i = 0, k = 3 * static_cast<std::size_t>(row); i < 3; ++i, ++k)
      grad_mean[row * dim + at.axis[i]] += static_cast<Real>(weight * of_estimates[k] + of_targets[k]);
  }
};

/// Gives each member its group's cost, or that cost's fault.
template <class Real>
struct ShareCosts {
  static constexpr KernelTraits kTraits{.lanes = LaneKind::rows};

  const Index* group_of;
  const Status* fused;  ///< Each member's status in the fusion
  GradientRows<Real> of_groups;
  GradientRows<Real> out;
  std::size_t dim;

  FUSEGRAD_KERNEL void operator()(Index member) const {
    const Index group = group_of[member];
    if (of_groups.status[group] != Status::ok) out.status[member] = of_groups.status[group];
    if (fused[member] != Status::ok) out.status[member] = fused[member];
    if (out.value != nullptr) out.value[member] = of_groups.value[group];
    blank_if_faulty(out, member, dim);
  }
};

}  // namespace fusegrad::kernels
