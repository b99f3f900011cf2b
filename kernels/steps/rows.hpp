/// Moves results from lanes into row-major arrays.
#pragma once

#include <array>
#include <cstddef>
#include <limits>

#include "kernels/linalg/array.hpp"

namespace fusegrad::kernels {

/// The row that each lane works on. A lane with no work repeats another's row, so that it reads valid
/// memory and writes the same values again.
template <class Lane>
using Rows = std::array<Index, kWidth<Lane>>;

/// How many rows of a square matrix move at once: all if it fits in registers, and otherwise one.
template <class Dim>
inline constexpr int kStrip = Dim::kFixed ? Dim::kCapacity : 1;

template <class Lane>
FUSEGRAD_KERNEL void store(RealOf<Lane>* base, const Rows<Lane>& rows, Lane x) {
  Lanes<Lane>::store(base, rows.data(), 1, 1, &x);
}

template <class Lane, class Dim>
FUSEGRAD_SHARED void store(RealOf<Lane>* base, const Rows<Lane>& rows, const Vector<Lane, Dim>& x) {
  Lanes<Lane>::store(base, rows.data(), x.dim(), x.dim(), &x[0]);
}

template <class Lane, class Dim>
FUSEGRAD_SHARED void store(RealOf<Lane>* base, const Rows<Lane>& rows, const Symmetric<Lane, Dim>& a) {
  const int dim = a.dim();
  Lane strip[kStrip<Dim> * Dim::kCapacity];
  for (int top = 0; top < dim; top += kStrip<Dim>) {
    FUSEGRAD_FOR(row, 0, kStrip<Dim>) {
      const int i = top + row;
      FUSEGRAD_FOR(j, 0, i) strip[row * dim + j] = a(i, j);
      FUSEGRAD_FOR(j, i, dim) strip[row * dim + j] = a(j, i);
    }
    Lanes<Lane>::store(base + top * dim, rows.data(), dim * dim, kStrip<Dim> * dim, strip);
  }
}

template <class Lane>
FUSEGRAD_SHARED void store_status(Status* base, const Rows<Lane>& rows, Lane status) {
  if (any(!is_ok(status))) {
    FUSEGRAD_FOR(lane, 0, kWidth<Lane>) base[rows[lane]] = status_of(status, lane);
  } else {
    FUSEGRAD_FOR(lane, 0, kWidth<Lane>) base[rows[lane]] = Status::ok;
  }
}

/// Fills one row with NaN, so that what was computed from bad input cannot pass for a result.
template <class Real>
FUSEGRAD_RARE void blank(Real* base, std::size_t row, int size) {
  for (int k = 0; k < size; ++k) base[row * size + k] = std::numeric_limits<Real>::quiet_NaN();
}

}  // namespace fusegrad::kernels
