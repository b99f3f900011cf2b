#pragma once

#include "kernels/linalg/cholesky.hpp"
#include "kernels/linalg/log_product.hpp"

namespace fusegrad::kernels {

/// Σ (rᵢ − 1 − log rᵢ), with rᵢ the ratios of the pivots of S and T from `begin` to `end`.
///
/// Near r = 1 the sum is of second order, and the rounding of Π rᵢ would swamp it. So Π rᵢ − 1 is
/// also built up from the small numbers rᵢ − 1, and corrects the one logarithm.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Lane pivot_divergence(const Cholesky<Lane, Dim>& s, const Cholesky<Lane, Dim>& t, int begin,
                                      int end) {
  Product<Lane> product;
  Lane product_excess{};
  Lane total_excess{};
  Lane distance{};
  FUSEGRAD_FOR(i, begin, end) {
    const Lane excess = (s.pivot()[i] - t.pivot()[i]) * t.inverse_pivot()[i];
    product.multiply(s.pivot()[i] * t.inverse_pivot()[i]);
    product_excess += excess + product_excess * excess;
    total_excess += excess;
    distance += abs(excess);
  }
  const Mask<Lane> near = distance < 0.5F;
  const Lane rounded = select(near, 1 + product_excess, product.value);
  Lane log_ratio = log_of_normal(rounded) + select(near, (product_excess - (rounded - 1)) / rounded, Lane{});
  if (any(!product.in_range())) {
    Lane sum{};
    FUSEGRAD_FOR(i, begin, end) sum += log(s.pivot()[i]) - log(t.pivot()[i]);
    log_ratio = select(product.in_range(), log_ratio, sum);
  }
  return max(Lane{}, total_excess - log_ratio);
}

/// One term r − 1 − log r of that sum, with r = s/t, for threads that take the pivots side by side.
template <class Lane>
FUSEGRAD_KERNEL Lane one_pivot_divergence(Lane s, Lane t, Lane inverse_t) {
  const Lane excess = (s - t) * inverse_t;
  Lane log_ratio = log1p(excess);
  if (const Mask<Lane> near = abs(excess) < 0.5F; any(!near)) {
    const Lane ratio = s * inverse_t;
    const Mask<Lane> in_range = ratio >= kSmallestNormal<Lane> && ratio <= kLargest<Lane>;
    log_ratio = select(near, log_ratio,
                       log(select(in_range, ratio, s)) - log(select(in_range, constant<Lane>(1), t)));
  }
  return max(Lane{}, excess - log_ratio);
}

/// trace(T⁻¹S) − d − log det(T⁻¹S), which is 0 at S = T and positive elsewhere.
///
/// Written like that it cancels, and goes negative on a fifth of nearly equal pairs. With M = L_T⁻¹ L_S
/// it is a sum of terms that are never negative: the squares below M's diagonal, and the pivots' part.
template <class Lane, class Dim>
FUSEGRAD_PRIMITIVE Lane log_det_divergence(const Cholesky<Lane, Dim>& s, const Cholesky<Lane, Dim>& t) {
  UnitLower<Lane, Dim> m = s.lower();
  solve_lower(t.lower(), m);
  constexpr int kPivotsPerLog = 6;  // With more, first-order rounding outgrows the second-order sum.
  Lane sum{};
  for (int i = 0; i < s.dim(); i += kPivotsPerLog)
    sum += pivot_divergence(s, t, i, min<int>(i + kPivotsPerLog, s.dim()));
  Lane squares{};
  FUSEGRAD_SPREAD(i, 1, s.dim()) {
    Lane row{};
    FUSEGRAD_FOR(j, 0, i) row += m(i, j) * s.pivot()[j] * m(i, j);
    squares += row * t.inverse_pivot()[i];
  }
  return sum + sum_among<Among::crew>(squares);
}

}  // namespace fusegrad::kernels
