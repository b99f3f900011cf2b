#pragma once

#include "kernels/linalg/matrix_products.hpp"

namespace fusegrad::kernels {

template <class Lane, class Dim>
FUSEGRAD_KERNEL Lane dot_rows(const Square<Lane, Dim>& a, int p, int q) {
  Lane sum{};
  FUSEGRAD_FOR(k, 0, a.dim()) sum += a(p, k) * a(q, k);
  return sum;
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL void rotate_rows(Square<Lane, Dim>& a, int p, int q, Lane cosine, Lane sine) {
  FUSEGRAD_FOR(k, 0, a.dim()) {
    const Lane first = a(p, k);
    a(p, k) = cosine * first - sine * a(q, k);
    a(q, k) = sine * first + cosine * a(q, k);
  }
}

/// One pass over all pairs of A's rows, turning each pair until it is orthogonal, and `turns` with it.
/// Returns whether any lane had to turn. The others get the identity, which leaves them as they are.
template <class Lane, class Dim>
FUSEGRAD_KERNEL bool jacobi_sweep(Square<Lane, Dim>& a, Square<Lane, Dim>& turns, Mask<Lane> wanted) {
  const Lane tolerance = 2 * kUnitRoundoff<Lane> * sqrt(constant<Lane>(a.dim()));
  bool turned = false;
  for (int p = 0; p < a.dim(); ++p) {
    for (int q = p + 1; q < a.dim(); ++q) {
      const Lane first = dot_rows(a, p, p);
      const Lane second = dot_rows(a, q, q);
      const Lane overlap = dot_rows(a, p, q);
      const Mask<Lane> skew = wanted && abs(overlap) > tolerance * sqrt(first) * sqrt(second);
      if (!any(skew)) continue;
      turned = true;
      const Lane half_gap = 0.5F * (second - first);
      const Lane scale = 1 / max(abs(half_gap), abs(overlap));  // So that the squares below stay in range.
      const Lane x = half_gap * scale;
      const Lane y = overlap * scale;
      const Lane length = sqrt(x * x + y * y);
      const Lane tangent = select(skew, y / (x + select(x < 0, -length, length)), Lane{});
      const Lane cosine = 1 / sqrt(1 + tangent * tangent);
      rotate_rows(a, p, q, cosine, tangent * cosine);
      rotate_rows(turns, p, q, cosine, tangent * cosine);
    }
  }
  return turned;
}

/// Overwrites A = V s Uᵀ with Uᵀ, and returns U Vᵀ: the orthogonal matrix nearest to Aᵀ. One-sided Jacobi
/// keeps the small singular vectors of a matrix in mixed units accurate, which eigensolvers do not.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Square<Lane, Dim> polar_of_transposed(Square<Lane, Dim>& a, Mask<Lane> wanted) {
  constexpr int kMostSweeps = 40;
  constexpr float kLargestEntry = 0x1p50F;  // High, so that the squares of the smallest do not underflow.
  Lane largest{};
  FUSEGRAD_FOR(k, 0, a.size()) largest = max(largest, abs(a[k]));
  const Lane shrink = 1 / largest;
  FUSEGRAD_FOR(k, 0, a.size()) a[k] = a[k] * shrink * kLargestEntry;

  Square<Lane, Dim> turns(a.dim(), Lane{});
  FUSEGRAD_FOR(i, 0, a.dim()) turns(i, i) = constant<Lane>(1);
  for (int sweep = 0; sweep < kMostSweeps && jacobi_sweep(a, turns, wanted);) ++sweep;

  FUSEGRAD_FOR(i, 0, a.dim()) {
    const Lane scale = 1 / sqrt(dot_rows(a, i, i));
    FUSEGRAD_FOR(k, 0, a.dim()) a(i, k) *= scale;
  }
  return product(transposed(a), turns);
}

}  // namespace fusegrad::kernels
