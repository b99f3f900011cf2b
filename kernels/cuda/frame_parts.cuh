/// What linalg/space.hpp does with axes that are known only when running, for a thread at a fixed size. An
/// index would push the arrays out of the registers, so these compare it with each axis.
#pragma once

#include "kernels/linalg/space.hpp"

namespace fusegrad::kernels {

/// Estimates of D axes, under poses and mounts of P numbers.
template <int D, int P>
struct UnderPose : Fixed<D> {
  using Fixed<D>::Fixed;
  using PoseDim = Fixed<P>;
};

template <class T, int D, int P>
FUSEGRAD_KERNEL Vector3<T> part(const Vector<T, UnderPose<D, P>>& x, const Triple& at) {
  Vector3<T> result{};
  FUSEGRAD_FOR(k, 0, 3 * D) result[k / D] = select(at.axis[k / D] == k % D, x[k % D], result[k / D]);
  return result;
}

/// The entry of `value` that belongs on that axis, or else `otherwise`.
template <class T>
FUSEGRAD_KERNEL T on_axis(int axis, const Triple& at, const Vector3<T>& value, T otherwise) {
  FUSEGRAD_FOR(i, 0, 3) otherwise = select(at.axis[i] == axis, value[i], otherwise);
  return otherwise;
}

template <class T, int D, int P>
FUSEGRAD_KERNEL void set_part(Vector<T, UnderPose<D, P>>& x, const Triple& at, const Vector3<T>& value) {
  FUSEGRAD_FOR(axis, 0, D) x[axis] = on_axis(axis, at, value, x[axis]);
}

template <class Real, int D, int P, class Width>
FUSEGRAD_KERNEL Matrix3<double> block(const Matrix<Real, UnderPose<D, P>, Width>& a, const Triple& rows,
                                      const Triple& columns) {
  Matrix3<double> result;
  FUSEGRAD_FOR(j, 0, 3) {
    Vector<double, UnderPose<D, P>> column(a.dim().height, 0);
    FUSEGRAD_FOR(k, 0, a.size()) {
      constexpr int kWide = Width::kCapacity;
      column[k / kWide] = select<bool, double>(columns.axis[j] == k % kWide, a[k], column[k / kWide]);
    }
    result[j] = part(column, rows);
  }
  return result;
}

template <class Real, int D, int P, class Width>
FUSEGRAD_KERNEL void set_block(Matrix<Real, UnderPose<D, P>, Width>& a, const Triple& rows,
                               const Triple& columns, const Matrix3<Wide<Real>>& value) {
  FUSEGRAD_FOR(i, 0, D) {
    const bool is_in = rows.axis[0] == i || rows.axis[1] == i || rows.axis[2] == i;
    Vector3<Real> row;
    FUSEGRAD_FOR(j, 0, 3) row[j] = static_cast<Real>(on_axis(i, rows, value[j], 0.0));
    FUSEGRAD_FOR(j, 0, Width::kCapacity) a(i, j) = select(is_in, on_axis(j, columns, row, a(i, j)), a(i, j));
  }
}

template <class Real, int D, int P>
FUSEGRAD_KERNEL Square<Real, UnderPose<D, P>> placing(const int* place, UnderPose<D, P> height,
                                                      UnderPose<D, P> width) {
  Square<Real, UnderPose<D, P>> result({height, width}, 0);
  FUSEGRAD_FOR(k, 0, D * D) result[k] = (place != nullptr ? place[k % D] : k % D) == k / D ? 1 : 0;
  return result;
}

}  // namespace fusegrad::kernels
