#pragma once

#include "kernels/linalg/array.hpp"
#include "kernels/linalg/log_product.hpp"

namespace fusegrad::kernels {

/// The factorisation A = L D Lᵀ, with L unit lower triangular. D holds the squared Cholesky pivots, so
/// no square root is taken. Its errors follow the condition of A's correlation matrix, not its units.
///
/// A variance of +∞ with zeros beside it is an axis about which nothing is known: the inverse has
/// zeros there.
template <class Lane, class Dim>
class Cholesky {
 public:
  FUSEGRAD_KERNEL explicit Cholesky(const Symmetric<Lane, Dim>& a)
      : lower_(a.dim()), pivot_(a.dim()), inverse_pivot_(a.dim()) {
    Symmetric<Lane, Dim> scaled(a.dim());  // L D
    Mask<Lane> definite = is_ok(Lane{});
    FUSEGRAD_FOR(j, 0, dim()) {
      FUSEGRAD_FOR(i, j, dim()) {
        Lane sum = a(i, j);
        FUSEGRAD_FOR(k, 0, j) sum -= lower_(i, k) * scaled(j, k);
        scaled(i, j) = sum;
      }
      pivot_[j] = scaled(j, j);
      inverse_pivot_[j] = 1 / pivot_[j];
      FUSEGRAD_FOR(i, j + 1, dim()) lower_(i, j) = scaled(i, j) * inverse_pivot_[j];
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

  struct Solution {
    Vector<Lane, Dim> x;  ///< A⁻¹b
    Lane quadratic;       ///< bᵀA⁻¹b, as a sum of squares: `dot(b, x)` can cancel, and go negative.
  };

  [[nodiscard]] FUSEGRAD_KERNEL Solution solve(const Vector<Lane, Dim>& b) const {
    Solution solution{.x = b, .quadratic = Lane{}};
    Vector<Lane, Dim>& x = solution.x;
    FUSEGRAD_FOR(i, 0, dim()) {
      Lane sum = x[i];
      FUSEGRAD_FOR(k, 0, i) sum -= lower_(i, k) * x[k];
      x[i] = sum;
    }
    FUSEGRAD_FOR(i, 0, dim()) {
      const Lane scaled = x[i] * inverse_pivot_[i];
      solution.quadratic += x[i] * scaled;
      x[i] = scaled;
    }
    FUSEGRAD_FOR(done, 1, dim()) {
      const int i = dim() - done;
      const Lane xi = x[i];
      FUSEGRAD_FOR(k, 0, i) x[k] -= lower_(i, k) * xi;
    }
    return solution;
  }

  /// Overwrites B with L⁻¹B.
  FUSEGRAD_KERNEL void divide_by_lower(UnitLower<Lane, Dim>& b) const {
    FUSEGRAD_FOR(i, 1, dim()) {
      FUSEGRAD_FOR(j, 0, i) {
        Lane sum = b(i, j) - lower_(i, j);
        FUSEGRAD_FOR(k, j + 1, i) sum -= lower_(i, k) * b(k, j);
        b(i, j) = sum;
      }
    }
  }

  /// A⁻¹ = Nᵀ D⁻¹ N, with N = L⁻¹.
  [[nodiscard]] FUSEGRAD_KERNEL Symmetric<Lane, Dim> inverse() const {
    UnitLower<Lane, Dim> n(dim(), Lane{});
    divide_by_lower(n);
    Symmetric<Lane, Dim> result(dim());
    Vector<Lane, Dim> column(dim());  // Column i of D⁻¹N
    FUSEGRAD_FOR(i, 0, dim()) {
      FUSEGRAD_FOR(k, i + 1, dim()) column[k] = inverse_pivot_[k] * n(k, i);
      FUSEGRAD_FOR(j, 0, i + 1) {
        Lane sum = j < i ? inverse_pivot_[i] * n(i, j) : inverse_pivot_[i];
        FUSEGRAD_FOR(k, i + 1, dim()) sum += column[k] * n(k, j);
        result(i, j) = sum;
      }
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
