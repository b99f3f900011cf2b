#pragma once

#include "kernels/linalg/axes.hpp"
#include "kernels/linalg/matrix_products.hpp"
#include "kernels/linalg/products.hpp"

namespace fusegrad::kernels {

template <class Lane, class Dim>
struct SemidefiniteRoot {
  Square<Lane, Dim> transposed;  ///< Rᵀ, with A = R Rᵀ. Its rows past A's rank are exactly 0.
  Lane rank;
  Lane status;
};

/// A Cholesky factorisation of a matrix that may be singular. Each step takes the axis that has the largest
/// part of its variance left, so that what remains at the end is either rounding or a negative eigenvalue.
template <class Lane, class Dim>
FUSEGRAD_RARE SemidefiniteRoot<Lane, Dim> semidefinite_root(const Symmetric<Lane, Dim>& a) {
  const Dim dim = a.dim();
  SemidefiniteRoot<Lane, Dim> root{
      .transposed = {dim, Lane{}}, .rank = constant<Lane>(0), .status = no_fault<Lane>()};
  const Lane rounding = constant<Lane>(100 * kUnitRoundoff<Lane>);
  Symmetric<Lane, Dim> rest = a;
  FUSEGRAD_FOR(step, 0, dim) {
    Lane largest_part = rounding;
    Lane pivot = constant<Lane>(1);
    Vector<Lane, Dim> column(dim, Lane{});
    FUSEGRAD_FOR(j, 0, dim) {
      const Mask<Lane> better = rest(j, j) > largest_part * a(j, j);
      largest_part = select(better, rest(j, j) / a(j, j), largest_part);
      pivot = select(better, rest(j, j), pivot);
      FUSEGRAD_SPREAD(i, 0, dim) column[i] = select(better, entry(rest, i, j), column[i]);
    }
    root.rank += select(largest_part > rounding, constant<Lane>(1), Lane{});
    column = column / sqrt(pivot);
    pack(column, root.transposed.row(step));
    rest = rest - outer(column);
  }
  Mask<Lane> explained = is_ok(Lane{});
  FUSEGRAD_FOR(i, 0, dim) {
    FUSEGRAD_FOR(j, 0, i + 1)
      explained = explained && abs(rest(i, j)) <= 10 * rounding * sqrt(a(i, i)) * sqrt(a(j, j));
  }
  root.status = fault_unless<Lane>(explained, Status::not_positive_definite);
  return root;
}

}  // namespace fusegrad::kernels
