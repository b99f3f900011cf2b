#pragma once

#include "kernels/linalg/axes.hpp"
#include "kernels/linalg/log_product.hpp"
#include "kernels/linalg/triangular.hpp"

namespace fusegrad::kernels {

/// The factorisation A = L D Lᵀ, with L unit lower triangular. D holds the squared Cholesky pivots, so
/// no square root is taken. Its errors follow the condition of A's correlation matrix, not its units.
///
/// A variance of +∞ with zeros beside it is an axis about which nothing is known: the inverse has
/// zeros there.
template <class Lane, class Dim>
class Cholesky {
 public:
  FUSEGRAD_PRIMITIVE explicit Cholesky(const Symmetric<Lane, Dim>& a)
      : lower_(a.dim()), pivot_(a.dim()), inverse_pivot_(a.dim()) {
    decompose(a, lower_, pivot_, inverse_pivot_);
    Mask<Lane> definite = pivot_[0] > Lane{};
    FUSEGRAD_FOR(j, 1, dim()) {
      const Lane floor = 100 * kUnitRoundoff<Lane> * min(a(j, j), constant<Lane>(kLargest<Lane>));
      definite = definite && pivot_[j] > floor;
    }
    status_ = fault_unless<Lane>(definite, Status::not_positive_definite);
  }

  [[nodiscard]] FUSEGRAD_KERNEL Dim dim() const { return pivot_.dim(); }
  [[nodiscard]] FUSEGRAD_KERNEL Lane status() const { return status_; }
  [[nodiscard]] FUSEGRAD_KERNEL const UnitLower<Lane, Dim>& lower() const { return lower_; }
  [[nodiscard]] FUSEGRAD_KERNEL const Vector<Lane, Dim>& pivot() const { return pivot_; }
  [[nodiscard]] FUSEGRAD_KERNEL const Vector<Lane, Dim>& inverse_pivot() const { return inverse_pivot_; }

  [[nodiscard]] FUSEGRAD_KERNEL Lane log_det() const { return log_product(pivot_); }

  /// log det 2πA over the measured axes.
  [[nodiscard]] FUSEGRAD_PRIMITIVE Lane log_volume() const {
    const auto measured = measured_axes(pivot_);
    return log_product(only_on(measured, pivot_, constant<Lane>(1))) +
           count_axes<Lane>(measured) * constant<Lane>(kLog2Pi);
  }

  struct Solution {
    Vector<Lane, Dim> x;  ///< A⁻¹b
    Lane quadratic;       ///< bᵀA⁻¹b, as a sum of squares: `dot(b, x)` can cancel, and go negative.
  };

  [[nodiscard]] FUSEGRAD_KERNEL Solution solve(const Vector<Lane, Dim>& b) const {
    Solution solution{.x = b, .quadratic = constant<Lane>(0)};
    Vector<Lane, Dim>& x = solution.x;
    substitute_forward(lower_, x);
    FUSEGRAD_SPREAD(i, 0, dim()) {
      const Lane scaled = x[i] * inverse_pivot_[i];
      solution.quadratic += x[i] * scaled;
      x[i] = scaled;
    }
    solution.quadratic = sum_among<Among::crew>(solution.quadratic);
    FUSEGRAD_FOR(done, 1, dim()) {
      const int i = dim() - done;
      const Lane xi = x[i];
      FUSEGRAD_SPREAD(k, 0, i) x[k] -= lower_(i, k) * xi;
    }
    return solution;
  }

  /// R⁻¹b, for A = R Rᵀ. It is NaN on the axes that are not measured.
  [[nodiscard]] FUSEGRAD_KERNEL Vector<Lane, Dim> whitened(Vector<Lane, Dim> b) const {
    substitute_forward(lower_, b);
    return on_each_axis([](Lane x, Lane pivot) { return x / sqrt(pivot) + nan_unless_finite(pivot); }, b,
                        pivot_);
  }

  /// Overwrites X with A⁻¹X, by substitution. A product with the inverse would leave a residual that is κ
  /// times as large.
  template <class Width>
  FUSEGRAD_PRIMITIVE void solve_in_place(Matrix<Lane, Dim, Width>& x) const {
    substitute(lower_, inverse_pivot_, x);
  }

  /// A⁻¹ = Nᵀ D⁻¹ N, with N = L⁻¹.
  [[nodiscard]] FUSEGRAD_PRIMITIVE Symmetric<Lane, Dim> inverse() const {
    UnitLower<Lane, Dim> n(dim(), Lane{});
    solve_lower(lower_, n);
    return gram(n, inverse_pivot_);
  }

  /// The Cholesky factor proper: A = R Rᵀ.
  [[nodiscard]] FUSEGRAD_KERNEL Lower<Lane, Dim> root() const {
    Lower<Lane, Dim> result(dim());
    FUSEGRAD_SPREAD(j, 0, dim()) {
      result(j, j) = sqrt(pivot_[j]);
      FUSEGRAD_FOR(i, j + 1, dim()) result(i, j) = lower_(i, j) * result(j, j);
    }
    return result;
  }

  /// W = R⁻¹, which whitens: W A Wᵀ = I and A⁻¹ = Wᵀ W.
  [[nodiscard]] FUSEGRAD_KERNEL Lower<Lane, Dim> inverse_root() const {
    UnitLower<Lane, Dim> n(dim(), Lane{});
    solve_lower(lower_, n);
    Lower<Lane, Dim> result(dim());
    FUSEGRAD_SPREAD(i, 0, dim()) {
      result(i, i) = sqrt(inverse_pivot_[i]);
      FUSEGRAD_FOR(j, 0, i) result(i, j) = n(i, j) * result(i, i);
    }
    return result;
  }

 private:
  UnitLower<Lane, Dim> lower_;
  Vector<Lane, Dim> pivot_;
  Vector<Lane, Dim> inverse_pivot_;
  Lane status_;
};

}  // namespace fusegrad::kernels
