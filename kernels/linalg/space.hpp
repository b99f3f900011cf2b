/// Vectors and matrices in three dimensions, and their places in larger arrays.
#pragma once

#include <cmath>

#include "kernels/linalg/array.hpp"

namespace fusegrad::kernels {

template <class T>
struct Vector3 {
  T at[3];

  FUSEGRAD_KERNEL T& operator[](int i) { return at[i]; }
  FUSEGRAD_KERNEL const T& operator[](int i) const { return at[i]; }

  friend FUSEGRAD_KERNEL Vector3 operator+(const Vector3& a, const Vector3& b) {
    return {a[0] + b[0], a[1] + b[1], a[2] + b[2]};
  }
  friend FUSEGRAD_KERNEL Vector3 operator-(const Vector3& a, const Vector3& b) {
    return {a[0] - b[0], a[1] - b[1], a[2] - b[2]};
  }
  friend FUSEGRAD_KERNEL Vector3 operator*(T factor, const Vector3& a) {
    return {factor * a[0], factor * a[1], factor * a[2]};
  }
  friend FUSEGRAD_KERNEL T dot(const Vector3& a, const Vector3& b) {
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
  }
};

template <class T>
FUSEGRAD_PRIMITIVE Vector3<T> cross(const Vector3<T>& a, const Vector3<T>& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

/// `a[j]` is column j.
template <class T>
using Matrix3 = Vector3<Vector3<T>>;

/// With each column.
template <class T>
FUSEGRAD_KERNEL Matrix3<T> cross(const Vector3<T>& a, const Matrix3<T>& b) {
  return {cross(a, b[0]), cross(a, b[1]), cross(a, b[2])};
}

template <class T>
FUSEGRAD_KERNEL Matrix3<T> scaled(T factor, const Matrix3<T>& a) {
  return {factor * a[0], factor * a[1], factor * a[2]};
}

template <class T>
FUSEGRAD_PRIMITIVE Vector3<T> times(const Matrix3<T>& a, const Vector3<T>& x) {
  return x[0] * a[0] + x[1] * a[1] + x[2] * a[2];
}

template <class T>
FUSEGRAD_KERNEL Matrix3<T> times(const Matrix3<T>& a, const Matrix3<T>& b) {
  return {times(a, b[0]), times(a, b[1]), times(a, b[2])};
}

template <class T>
FUSEGRAD_PRIMITIVE Matrix3<T> transpose(const Matrix3<T>& a) {
  return {{{a[0][0], a[1][0], a[2][0]}, {a[0][1], a[1][1], a[2][1]}, {a[0][2], a[1][2], a[2][2]}}};
}

template <class T>
FUSEGRAD_PRIMITIVE Matrix3<T> inverse(const Matrix3<T>& a) {
  const Vector3<T> first = cross(a[1], a[2]);
  const T scale = constant<T>(1) / dot(a[0], first);
  return transpose<T>({scale * first, scale * cross(a[2], a[0]), scale * cross(a[0], a[1])});
}

/// The torque Σⱼ aⱼ × āⱼ: a loss's gradient at a small rotation of all the columns of A, given that at A.
template <class T>
FUSEGRAD_KERNEL Vector3<T> torque(const Matrix3<T>& a, const Matrix3<T>& grad_a) {
  return cross(a[0], grad_a[0]) + cross(a[1], grad_a[1]) + cross(a[2], grad_a[2]);
}

template <class T>
struct Direction {
  T cos;
  T sin;
};

template <class T>
FUSEGRAD_PRIMITIVE Direction<T> direction_of(T angle) {
  Direction<T> direction{constant<T>(1), T{}};
  for (int lane = 0; lane < kWidth<T>; ++lane) {
    const RealOf<T> own = Lanes<T>::get(angle, lane);
    if (own == 0) continue;
    Lanes<T>::set(direction.cos, lane, std::cos(own));
    Lanes<T>::set(direction.sin, lane, std::sin(own));
  }
  return direction;
}

/// The positions of three axes that turn together. One that is absent is negative: it reads as 0, and is not
/// written.
struct Triple {
  int axis[3]{-1, -1, -1};

  [[nodiscard]] constexpr bool exists() const { return axis[0] >= 0 || axis[1] >= 0 || axis[2] >= 0; }
};

template <class T, class Dim>
FUSEGRAD_PRIMITIVE Vector3<T> part(const Vector<T, Dim>& x, const Triple& at) {
  Vector3<T> result{};
  for (int i = 0; i < 3; ++i) {
    if (at.axis[i] >= 0) result[i] = x[at.axis[i]];
  }
  return result;
}

template <class T, class Dim>
FUSEGRAD_PRIMITIVE void set_part(Vector<T, Dim>& x, const Triple& at, const Vector3<T>& value) {
  FUSEGRAD_ONCE(crew)
    for (int i = 0; i < 3; ++i) {
      if (at.axis[i] >= 0) x[at.axis[i]] = value[i];
    }
}

template <class T, class Dim>
FUSEGRAD_KERNEL void add_to_part(Vector<T, Dim>& x, const Triple& at, const Vector3<T>& more) {
  set_part(x, at, part(x, at) + more);
}

/// Where the position and the angles stand among the 3 or 6 numbers of a pose.
struct PoseParts {
  FUSEGRAD_KERNEL explicit PoseParts(int size)
      : planar(size == 3),
        shift(planar ? Triple{{0, 1, -1}} : Triple{{0, 1, 2}}),
        turn(planar ? Triple{{-1, -1, 2}} : Triple{{3, 4, 5}}) {}

  bool planar;
  Triple shift;
  Triple turn;
};

/// In float64.
template <class Lane, class Height, class Width>
FUSEGRAD_PRIMITIVE Matrix3<Wide<Lane>> block(const Matrix<Lane, Height, Width>& a, const Triple& rows,
                                             const Triple& columns) {
  Matrix3<Wide<Lane>> result{};
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 3; ++j) {
      if (rows.axis[i] >= 0 && columns.axis[j] >= 0) result[j][i] = widen(a(rows.axis[i], columns.axis[j]));
    }
  }
  return result;
}

template <class Lane, class Height, class Width>
FUSEGRAD_PRIMITIVE void set_block(Matrix<Lane, Height, Width>& a, const Triple& rows, const Triple& columns,
                                  const Matrix3<Wide<Lane>>& value) {
  FUSEGRAD_ONCE(crew)
    for (int i = 0; i < 3; ++i) {
      for (int j = 0; j < 3; ++j) {
        if (rows.axis[i] >= 0 && columns.axis[j] >= 0)
          a(rows.axis[i], columns.axis[j]) = narrow<Lane>(value[j][i]);
      }
    }
}

template <class T>
FUSEGRAD_KERNEL Matrix3<T> identity3() {
  const T one = constant<T>(1);
  return {{{one, T{}, T{}}, {T{}, one, T{}}, {T{}, T{}, one}}};
}

/// On how many of the three axes the condition holds. An absent one counts as not.
template <class Lane, class Dim>
FUSEGRAD_PRIMITIVE Lane count_in(const Vector<Mask<Lane>, Dim>& axes, const Triple& at) {
  Lane count{};
  for (const Mask<Lane> holds : part(axes, at).at) count += select(holds, constant<Lane>(1), Lane{});
  return count;
}

template <class Lane, class Dim>
FUSEGRAD_KERNEL Mask<Lane> all_or_none(const Vector<Mask<Lane>, Dim>& axes, const Triple& at, int needed) {
  const Lane count = count_in<Lane>(axes, at);
  return count == Lane{} || count == constant<Lane>(needed);
}

/// The matrix that sends axis j to axis `place[j]`, of `height`.
template <class Lane, class Dim>
FUSEGRAD_PRIMITIVE Square<Lane, Dim> placing(const int* place, Dim height, Dim width) {
  Square<Lane, Dim> result({height, width}, Lane{});
  FUSEGRAD_SPREAD(j, 0, width) result(place != nullptr ? place[j] : j, j) = constant<Lane>(1);
  return result;
}

}  // namespace fusegrad::kernels
