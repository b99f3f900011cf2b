#pragma once

#include "kernels/linalg/matrix_products.hpp"
#include "kernels/linalg/products.hpp"

namespace fusegrad::kernels {

/// The largest Σⱼ |Aᵢⱼ|, which no eigenvalue exceeds.
template <class Lane, class Dim>
FUSEGRAD_PRIMITIVE Lane largest_row_sum(const Symmetric<Lane, Dim>& a) {
  Symmetric<Lane, Dim> sizes(a.dim());
  FUSEGRAD_SPREAD(k, 0, a.size()) sizes[k] = abs(a[k]);
  const auto sums = sizes * Vector<Lane, Dim>(a.dim(), constant<Lane>(1));
  Lane largest{};
  FUSEGRAD_FOR(i, 0, a.dim()) largest = max(largest, sums[i]);
  return largest;
}

/// The step X ← X (a I − b XᵀX) takes each singular value s to s (a − b s²). For values from `floor` to 1,
/// the a and b of Chen and Chow (2014) raise the floor most: about 2.5 times, and in the end to the square of
/// its gap from 1.
struct SchulzSteps {
  static constexpr int kMost = 12;

  constexpr SchulzSteps(double floor, double roundoff) {
    for (; 1 - floor > roundoff; ++count) {
      double scale = 1.5;  // √(3 / (1 + floor + floor²)), by Heron's method
      for (int iteration = 0; iteration < 6; ++iteration)
        scale = (scale + 3 / (1 + floor + floor * floor) / scale) / 2;
      scale = scale < 1.65 ? scale : 1.65;  // With more, the largest values would cancel.
      if (1 - floor < 1e-4) scale = 1;
      a[count] = 1.5 * scale;
      b[count] = 0.5 * scale * scale * scale;
      floor *= a[count] - b[count] * floor * floor;
    }
  }

  int count = 0;
  double a[kMost]{};
  double b[kMost]{};
};

/// Overwrites X with its polar factor, by products alone. Returns the lanes in which that has worked.
///
/// The iteration takes a fixed number of steps, which can bring a singular value to 1 only from near their
/// floor or above. So a result that is orthogonal proves that X's condition number was below a few times
/// 1/floor, and the factor's error is a few u times that.
template <class Lane, class Dim>
FUSEGRAD_PRIMITIVE Mask<Lane> polar_by_products(Square<Lane, Dim>& x) {
  static constexpr SchulzSteps kAtSmallDim(1.0 / 16, 2 * kUnitRoundoff<Lane>);
  static constexpr SchulzSteps kAtLargeDim(1.0 / 48, 2 * kUnitRoundoff<Lane>);  // The bound below is looser.
  const SchulzSteps& steps = Dim::kOnHeap && height(x) > kMaxLaneDim ? kAtLargeDim : kAtSmallDim;
  Mask<Lane> is_orthogonal{};
  for (int step = 0; step < steps.count; ++step) {
    auto factor = product<SymmetricShape>(transposed(x), x);
    Lane shrink = constant<Lane>(1);
    if (step == 0) shrink = 1 / sqrt(largest_row_sum(factor));
    if (step == steps.count - 1) {
      const auto error = factor - identity<Lane>(height(x));
      is_orthogonal = dot(error, error) < constant<Lane>(4 * kUnitRoundoff<Lane>);
    }
    factor *= constant<Lane>(-steps.b[step]) * (shrink * shrink) * shrink;
    add_to_diagonal(factor, Vector<Lane, Dim>(height(x), constant<Lane>(steps.a[step]) * shrink));
    x = product(x, factor);
  }
  return is_orthogonal;
}

/// The polar factor in closed form, for a 2 × 2 matrix with a positive determinant. The length that it
/// divides by is the sum of the singular values, and the determinant is their product, so the two bound the
/// condition number.
template <class Lane, class Dim>
FUSEGRAD_KERNEL Mask<Lane> polar_in_the_plane(Square<Lane, Dim>& x) {
  const Lane along = x(0, 0) + x(1, 1);
  const Lane across = x(1, 0) - x(0, 1);
  const Lane square = along * along + across * across;
  const Mask<Lane> is_accurate = 18 * (x(0, 0) * x(1, 1) - x(0, 1) * x(1, 0)) > square;
  const Lane shrink = 1 / sqrt(square);
  FUSEGRAD_ONCE(crew) {
    x(0, 0) = x(1, 1) = along * shrink;
    x(1, 0) = across * shrink;
    x(0, 1) = -x(1, 0);
  }
  return is_accurate;
}

}  // namespace fusegrad::kernels
