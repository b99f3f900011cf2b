#pragma once

#include "kernels/linalg/matrix_products.hpp"

namespace fusegrad::kernels {

template <class Lane, class Dim>
struct Inverted {
  Square<Lane, Dim> inverse;
  Lane log_det;  ///< NaN if the determinant is negative
  Lane status;
};

/// Gauss-Jordan elimination with partial pivoting, for a matrix that need not be symmetric. It counts as
/// singular when Σ |Aᵢⱼ (A⁻¹)ⱼᵢ|, a condition number that units do not change, reaches 1/(100 u).
template <class Lane, class Dim>
FUSEGRAD_PRIMITIVE Inverted<Lane, Dim> invert(const Square<Lane, Dim>& original) {
  const Dim dim = height(original);
  Square<Lane, Dim> a = original;
  Inverted<Lane, Dim> result{
      .inverse = {dim, Lane{}}, .log_det = constant<Lane>(0), .status = no_fault<Lane>()};
  Square<Lane, Dim>& b = result.inverse;
  FUSEGRAD_SHARE(crew, i, 0, dim) b(i, i) = constant<Lane>(1);

  Lane sign = constant<Lane>(1);
  for (int k = 0; k < dim; ++k) {
    for (int i = k + 1; i < dim; ++i) {
      const Mask<Lane> larger = abs(a(i, k)) > abs(a(k, k));
      FUSEGRAD_SHARE(crew, j, 0, dim) {
        swap_where(larger, a(i, j), a(k, j));
        swap_where(larger, b(i, j), b(k, j));
      }
      sign = select(larger, -sign, sign);
    }
    const Lane pivot = a(k, k);
    sign = select(pivot < 0, -sign, sign);
    result.log_det += log(abs(pivot));
    FUSEGRAD_SHARE(crew, j, 0, dim) {
      a(k, j) /= pivot;
      b(k, j) /= pivot;
    }
    FUSEGRAD_SHARE(crew, i, 0, dim) {
      const Lane factor = a(i, k);
      for (int j = 0; j < dim && i != k; ++j) {
        a(i, j) -= factor * a(k, j);
        b(i, j) -= factor * b(k, j);
      }
    }
  }
  Lane condition{};
  for (int k = 0; k < dim * dim; ++k) condition += abs(original[k] * b(k % dim, k / dim));
  result.log_det += log(sign);
  result.status =
      fault_unless<Lane>(100 * kUnitRoundoff<Lane> * condition < 1, Status::not_positive_definite);
  return result;
}

}  // namespace fusegrad::kernels
