/// The loops behind `Cholesky`. The variants for small d, for large d and for crews overload them.
///
/// `Size` is what the compiler knows of d, which may be more than the arrays' type says.
#pragma once

#include "kernels/linalg/array.hpp"

namespace fusegrad::kernels {

/// A = L D Lᵀ, with D in `pivot`. Below row j, `lower` holds L D until that row's turn.
template <class Lane, class Dim, class Size = Dim>
FUSEGRAD_KERNEL void decompose(const Symmetric<Lane, Dim>& a, UnitLower<Lane, Dim>& lower,
                               Vector<Lane, Dim>& pivot, Vector<Lane, Dim>& inverse_pivot) {
  constexpr int kRows = kSumsAtOnce<Size>;
  const int dim = Size(a.dim());
  FUSEGRAD_FOR(j, 0, dim) {
    Lane* own = lower.row(j);
    Lane rest = a(j, j);
    FUSEGRAD_FOR(k, 0, j) {
      const Lane multiplier = own[k] * inverse_pivot[k];
      rest -= multiplier * own[k];
      own[k] = multiplier;
    }
    pivot[j] = rest;
    inverse_pivot[j] = 1 / rest;
    FUSEGRAD_UNROLL for (int top = j + 1; top < dim; top += kRows) {
      Lane* rows[kRows];  // Past the end, they repeat the last.
      Lane sums[kRows];
      FUSEGRAD_EACH(r, kRows) {
        rows[r] = lower.row(min(top + r, dim - 1));
        sums[r] = a(min(top + r, dim - 1), j);
      }
      FUSEGRAD_FOR(k, 0, j) {
        FUSEGRAD_EACH(r, kRows) sums[r] -= rows[r][k] * own[k];
      }
      FUSEGRAD_EACH(r, kRows) rows[r][j] = sums[r];
    }
  }
}

/// Row i of L⁻¹B in `Count` columns from `left` on, once the rows above are done.
template <int Count, class Lane, class Dim>
FUSEGRAD_KERNEL void solve_lower_row(const UnitLower<Lane, Dim>& lower, UnitLower<Lane, Dim>& b, int i,
                                     int left) {
  const Lane* own = lower.row(i);
  Lane sums[Count];
  FUSEGRAD_EACH(c, Count) sums[c] = b(i, left + c) - own[left + c];
  FUSEGRAD_EACH(k, Count) {
    FUSEGRAD_EACH(c, k) sums[c] -= own[left + k] * b(left + k, left + c);
  }
  const Lane* above = b.row(left + Count) + left;
  FUSEGRAD_FOR(k, left + Count, i) {
    FUSEGRAD_EACH(c, Count) sums[c] -= own[k] * above[c];
    above += k;
  }
  FUSEGRAD_EACH(c, Count) b(i, left + c) = sums[c];
}

/// Overwrites B with L⁻¹B.
template <class Lane, class Dim, class Size = Dim>
FUSEGRAD_KERNEL void solve_lower(const UnitLower<Lane, Dim>& lower, UnitLower<Lane, Dim>& b) {
  constexpr int kColumns = kSumsAtOnce<Size>;
  const int dim = Size(b.dim());
  FUSEGRAD_UNROLL for (int left = 0; left < dim - 1; left += kColumns) {
    if constexpr (kColumns == 4) {
      solve_lower_row<1>(lower, b, left + 1, left);
      if (left + 2 < dim) solve_lower_row<2>(lower, b, left + 2, left);
      if (left + 3 < dim) solve_lower_row<3>(lower, b, left + 3, left);
    }
    FUSEGRAD_FOR(i, left + kColumns, dim) solve_lower_row<kColumns>(lower, b, i, left);
  }
}

/// Overwrites x with L⁻¹x.
template <class Lane, class Dim>
FUSEGRAD_KERNEL void substitute_forward(const UnitLower<Lane, Dim>& lower, Vector<Lane, Dim>& x) {
  FUSEGRAD_FOR(i, 0, x.dim()) {
    Lane sum = x[i];
    FUSEGRAD_FOR(k, 0, i) sum -= lower(i, k) * x[k];
    x[i] = sum;
  }
}

/// Overwrites X with (L D Lᵀ)⁻¹X.
template <class Lane, class Dim, class Width>
FUSEGRAD_KERNEL void substitute(const UnitLower<Lane, Dim>& lower, const Vector<Lane, Dim>& inverse_pivot,
                                Matrix<Lane, Dim, Width>& x) {
  const int dim = lower.dim();
  const int width = x.dim().width;
  const auto subtract = [&](int to, Lane factor, int from) {
    FUSEGRAD_FOR(j, 0, width) x(to, j) -= factor * x(from, j);
  };
  FUSEGRAD_FOR(i, 1, dim) {
    FUSEGRAD_FOR(k, 0, i) subtract(i, lower(i, k), k);
  }
  FUSEGRAD_FOR(done, 0, dim) {
    const int i = dim - 1 - done;
    FUSEGRAD_FOR(j, 0, width) x(i, j) *= inverse_pivot[i];
    FUSEGRAD_FOR(k, i + 1, dim) subtract(i, lower(k, i), k);
  }
}

/// Row i of Nᵀ diag(scale) N, in `Count` columns from `left` on.
template <int Count, class Lane, class Dim>
FUSEGRAD_KERNEL void gram_row(const UnitLower<Lane, Dim>& n, const Vector<Lane, Dim>& column, int dim, int i,
                              int left, Symmetric<Lane, Dim>& result) {
  Lane sums[Count];
  FUSEGRAD_EACH(c, Count) sums[c] = c < Count - 1 || left + c < i ? column[i] * n(i, left + c) : column[i];
  const Lane* below = n.row(i + 1) + left;
  FUSEGRAD_FOR(k, i + 1, dim) {
    FUSEGRAD_EACH(c, Count) sums[c] += column[k] * below[c];
    below += k;
  }
  FUSEGRAD_EACH(c, Count) result(i, left + c) = sums[c];
}

/// Nᵀ diag(scale) N.
template <class Lane, class Dim, class Size = Dim>
FUSEGRAD_KERNEL Symmetric<Lane, Dim> gram(const UnitLower<Lane, Dim>& n, const Vector<Lane, Dim>& scale) {
  constexpr int kColumns = kSumsAtOnce<Size>;
  const int dim = Size(n.dim());
  Symmetric<Lane, Dim> result(n.dim());
  Vector<Lane, Dim> column(n.dim());  // Column i of diag(scale) N
  FUSEGRAD_FOR(i, 0, dim) {
    column[i] = scale[i];
    FUSEGRAD_FOR(k, i + 1, dim) column[k] = scale[k] * n(k, i);
    int left = 0;
    FUSEGRAD_UNROLL for (; left + kColumns <= i + 1; left += kColumns)
        gram_row<kColumns>(n, column, dim, i, left, result);
    if constexpr (kColumns == 4) {
      if (left + 2 == i) gram_row<3>(n, column, dim, i, left, result);
      if (left + 1 == i) gram_row<2>(n, column, dim, i, left, result);
      if (left == i) gram_row<1>(n, column, dim, i, left, result);
    }
  }
  return result;
}

}  // namespace fusegrad::kernels
