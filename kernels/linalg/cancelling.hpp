/// Products in which an entry that cancels becomes exactly 0, so that a rank can be read from the zeros in
/// any units.
#pragma once

#include "kernels/linalg/axes.hpp"
#include "kernels/linalg/matrix_products.hpp"

namespace fusegrad::kernels {

/// A sum has cancelled if it is at most this share of its terms. What is left of it divides a standard
/// deviation, and a variance cannot afford to lose more than its square.
inline constexpr double kCancelled = 1e-7;

/// An axis of a measurement is outclassed if a later one tells this many times as much of a direction. As the
/// pivot, it would cost that much precision.
inline constexpr double kOutclassed = 1e6;

template <class Lane>
FUSEGRAD_KERNEL Lane zero_if_cancelled(Lane sum, Lane size_of_summands) {
  return select(abs(sum) <= constant<Lane>(kCancelled) * size_of_summands, Lane{}, sum);
}

/// A B.
template <class Lane, class Dim>
FUSEGRAD_PRIMITIVE Square<Lane, Dim> cancelling_product(const Square<Lane, Dim>& a,
                                                        const Square<Lane, Dim>& b) {
  auto result = array_for_product<FullShape>(a, b);
  FUSEGRAD_SPREAD(i, 0, height(a)) {
    FUSEGRAD_FOR(j, 0, width(b)) {
      Lane sum{};
      Lane size{};
      FUSEGRAD_FOR(k, 0, width(a)) {
        sum += a(i, k) * b(k, j);
        size += abs(a(i, k) * b(k, j));
      }
      result(i, j) = zero_if_cancelled(sum, size);
    }
  }
  return result;
}

/// Takes x yᵀ from A.
template <class Lane, class Dim>
FUSEGRAD_PRIMITIVE void cancel_outer(Square<Lane, Dim>& a, const Vector<Lane, Dim>& x,
                                     const Vector<Lane, Dim>& y) {
  FUSEGRAD_SPREAD(i, 0, x.dim()) {
    FUSEGRAD_FOR(j, 0, y.dim()) a(i, j) = zero_if_cancelled(a(i, j) - x[i] * y[j], abs(a(i, j)));
  }
}

template <class Lane, class Dim>
FUSEGRAD_PRIMITIVE Vector<Lane, Dim> row_at(const Square<Lane, Dim>& a, int i) {
  Vector<Lane, Dim> row(width(a));
  FUSEGRAD_SPREAD(j, 0, width(a)) row[j] = a(i, j);
  return row;
}

/// The rows that are not all 0, as the bits of a whole number.
template <class Lane, class Dim>
FUSEGRAD_PRIMITIVE Lane nonzero_rows(const Square<Lane, Dim>& a) {
  Lane bits{};
  for (int i = height(a) - 1; i >= 0; --i) {
    Lane size{};
    FUSEGRAD_FOR(j, 0, width(a)) size += abs(a(i, j));
    bits = bits + bits + select(size > Lane{}, constant<Lane>(1), Lane{});
  }
  return bits;
}

}  // namespace fusegrad::kernels
