/// The loops of linalg/ that a crew takes in another order. Neighbouring threads take neighbouring columns.
#pragma once

#include "kernels/cuda/crew/arena.cuh"
#include "kernels/linalg/matrix_products.hpp"
#include "kernels/linalg/rows.hpp"

namespace fusegrad::kernels {

/// Where the columns of this thread's warp begin. Its threads start their loops there, and so stay on one
/// row.
FUSEGRAD_KERNEL int first_in_warp(int column) { return column - column % kWarpSize; }

template <class Lane>
FUSEGRAD_PRIMITIVE void decompose(const Symmetric<Lane, Crew>& a, UnitLower<Lane, Crew>& lower,
                                  Vector<Lane, Crew>& pivot, Vector<Lane, Crew>& inverse_pivot) {
  const int dim = a.dim();
  Square<Lane, Crew> upper(a.dim());  // D Lᵀ
  FUSEGRAD_FOR(j, 0, dim) {
    FUSEGRAD_SPREAD(i, j, dim) {
      const Lane* multipliers = lower.row(j);
      Lane sum = a(i, j);
      FUSEGRAD_BY_FOURS for (int k = 0; k < j; ++k) sum -= upper(k, i) * multipliers[k];
      upper(j, i) = sum;
    }
    const Lane inverse = 1 / upper(j, j);
    FUSEGRAD_OWN(crew, i, j + 1, dim) lower(i, j) = upper(j, i) * inverse;
  }
  FUSEGRAD_SPREAD(j, 0, dim) {
    pivot[j] = upper(j, j);
    inverse_pivot[j] = 1 / upper(j, j);
  }
}

template <class Lane>
FUSEGRAD_PRIMITIVE void solve_lower(const UnitLower<Lane, Crew>& lower, UnitLower<Lane, Crew>& b) {
  FUSEGRAD_SPREAD(j, 0, b.dim() - 1) {
    FUSEGRAD_FOR(i, first_in_warp(j) + 1, b.dim()) {
      if (i <= j) continue;
      Lane sum = b(i, j) - lower(i, j);
      FUSEGRAD_BY_FOURS for (int k = first_in_warp(j) + 1; k < i; ++k) sum -=
          k > j ? lower(i, k) * b(k, j) : 0;
      b(i, j) = sum;
    }
  }
}

template <class Lane>
FUSEGRAD_PRIMITIVE Symmetric<Lane, Crew> gram(const UnitLower<Lane, Crew>& n,
                                              const Vector<Lane, Crew>& scale) {
  Symmetric<Lane, Crew> result(n.dim());
  FUSEGRAD_SPREAD(j, 0, n.dim()) {
    FUSEGRAD_FOR(i, first_in_warp(j), n.dim()) {
      if (i < j) continue;
      Lane sum = j < i ? scale[i] * n(i, j) : scale[i];
      FUSEGRAD_BY_FOURS for (int k = i + 1; k < n.dim(); ++k) sum += scale[k] * n(k, i) * n(k, j);
      result(i, j) = sum;
    }
  }
  return result;
}

template <class Lane>
FUSEGRAD_PRIMITIVE void substitute_forward(const UnitLower<Lane, Crew>& lower, Vector<Lane, Crew>& x) {
  FUSEGRAD_FOR(k, 0, x.dim() - 1) {
    FUSEGRAD_SPREAD(i, k + 1, x.dim()) x[i] -= lower(i, k) * x[k];
  }
}

template <class Lane>
FUSEGRAD_PRIMITIVE void substitute(const UnitLower<Lane, Crew>& lower,
                                   const Vector<Lane, Crew>& inverse_pivot, Square<Lane, Crew>& x) {
  const int dim = lower.dim();
  FUSEGRAD_SPREAD(j, 0, width(x)) {
    FUSEGRAD_FOR(i, 1, dim) {
      Lane sum = x(i, j);
      FUSEGRAD_BY_FOURS for (int k = 0; k < i; ++k) sum -= lower(i, k) * x(k, j);
      x(i, j) = sum;
    }
    FUSEGRAD_FOR(done, 0, dim) {
      const int i = dim - 1 - done;
      Lane sum = x(i, j) * inverse_pivot[i];
      FUSEGRAD_BY_FOURS for (int k = i + 1; k < dim; ++k) sum -= lower(k, i) * x(k, j);
      x(i, j) = sum;
    }
  }
}

template <class Lane>
FUSEGRAD_PRIMITIVE Vector<Lane, Crew> operator*(const Symmetric<Lane, Crew>& a, const Vector<Lane, Crew>& x) {
  return times(a, x);
}

template <class Lane>
FUSEGRAD_PRIMITIVE Lane load_symmetric(const RealOf<Lane>* base, std::size_t stride, const Rows<Lane>& rows,
                                       Symmetric<Lane, Crew>& cov,
                                       const Prefetch<Lane>* /*to_prefetch*/ = nullptr) {
  Square<Lane, Crew> given(cov.dim());
  unpack(base + rows[0] * stride, given);
  Lane asymmetry{};
  FUSEGRAD_SPREAD(j, 0, cov.dim()) {
    cov(j, j) = given(j, j);
    FUSEGRAD_FOR(i, j + 1, cov.dim()) {
      const Lane gap = given(i, j) - given(j, i);
      cov(i, j) = given(j, i) + 0.5F * gap;
      asymmetry += abs(gap);
    }
  }
  return sum_among<Among::crew>(asymmetry);
}

template <class Lane>
FUSEGRAD_PRIMITIVE void store(RealOf<Lane>* base, const Rows<Lane>& rows, const Symmetric<Lane, Crew>& a,
                              const Prefetch<Lane>* /*to_prefetch*/ = nullptr) {
  const int dim = a.dim();
  Lane* start = base + static_cast<std::size_t>(rows[0]) * dim * dim;
  FUSEGRAD_SPREAD(k, 0, dim * dim) start[k] = entry(a, k / dim, k % dim);
}

}  // namespace fusegrad::kernels
