/// Exact derivatives of small functions, by dual numbers.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <type_traits>

#include "kernels/linalg/space.hpp"

namespace fusegrad::kernels {

template <class T>
struct Dual {
  T value{};
  T derivative{};

  constexpr Dual() = default;
  constexpr Dual(T its_value, T its_derivative) : value(its_value), derivative(its_derivative) {}
  template <class Number>
    requires std::is_convertible_v<Number, T>
  constexpr Dual(Number fixed) : value(fixed) {}

  friend FUSEGRAD_KERNEL Dual operator+(const Dual& a, const Dual& b) {
    return {a.value + b.value, a.derivative + b.derivative};
  }
  friend FUSEGRAD_KERNEL Dual operator-(const Dual& a, const Dual& b) {
    return {a.value - b.value, a.derivative - b.derivative};
  }
  friend FUSEGRAD_KERNEL Dual operator*(const Dual& a, const Dual& b) {
    return {a.value * b.value, a.derivative * b.value + a.value * b.derivative};
  }
  friend FUSEGRAD_KERNEL Dual operator/(const Dual& a, const Dual& b) {
    return {a.value / b.value, (a.derivative - a.value / b.value * b.derivative) / b.value};
  }
  friend FUSEGRAD_KERNEL bool operator<(const Dual& a, const Dual& b) { return a.value < b.value; }

  friend FUSEGRAD_KERNEL Dual sqrt(const Dual& a) {
    const T root = sqrt(a.value);
    return {root, a.derivative / (root + root)};
  }
  friend FUSEGRAD_KERNEL Dual atan2(const Dual& y, const Dual& x) {
    using std::atan2;
    return {atan2(y.value, x.value),
            (x.value * y.derivative - y.value * x.derivative) / (x.value * x.value + y.value * y.value)};
  }
  friend FUSEGRAD_KERNEL Direction<Dual> direction_of(const Dual& angle) {
    const auto [cos, sin] = direction_of(angle.value);
    return {{cos, T{} - sin * angle.derivative}, {sin, cos * angle.derivative}};
  }
};

template <class T>
inline constexpr bool kIsDual = false;
template <class T>
inline constexpr bool kIsDual<Dual<T>> = true;

template <class T>
FUSEGRAD_KERNEL Vector3<T> values_of(const Vector3<Dual<T>>& x) {
  return {x[0].value, x[1].value, x[2].value};
}

/// The arguments of such a function, or its results. A matrix is three of them.
template <class T, std::size_t Count>
using Vectors = std::array<Vector3<T>, Count>;

template <class T, std::size_t Count>
FUSEGRAD_KERNEL Matrix3<T> matrix_at(const Vectors<T, Count>& all, std::size_t first) {
  return {all[first], all[first + 1], all[first + 2]};
}

template <class To, class Lane, std::size_t Count>
FUSEGRAD_KERNEL Vectors<To, Count> in_lane(const Vectors<Lane, Count>& all, int lane) {
  Vectors<To, Count> own;
  FUSEGRAD_RARELY for (std::size_t k = 0; k < 3 * Count; ++k) own[k / 3][k % 3] =
      Lanes<Lane>::get(all[k / 3][k % 3], lane);
  return own;
}

/// Calls a function of scalars in each lane.
template <class Function, class Lane, std::size_t Count>
FUSEGRAD_NOINLINE auto on_lanes(const Function& function, const Vectors<Lane, Count>& inputs) {
  using Own = decltype(function(in_lane<RealOf<Lane>>(inputs, 0)));
  Vectors<Lane, sizeof(Own) / sizeof(Vector3<RealOf<Lane>>)> results{};
  for (int lane = 0; lane < kWidth<Lane>; ++lane) {
    const Own own = function(in_lane<RealOf<Lane>>(inputs, lane));
    FUSEGRAD_RARELY for (std::size_t k = 0; k < 3 * own.size(); ++k)
        Lanes<Lane>::set(results[k / 3][k % 3], lane, own[k / 3][k % 3]);
  }
  return results;
}

/// From a loss's gradients at that function's results to those at its first `wanted` numbers.
template <class Function, class Lane, std::size_t Count, std::size_t Results>
FUSEGRAD_NOINLINE Vectors<Lane, Count> pull_back_on_lanes(const Function& function,
                                                          const Vectors<Lane, Count>& inputs,
                                                          const Vectors<Lane, Results>& at_results,
                                                          int wanted = 3 * Count) {
  Vectors<Lane, Count> gradients{};
  FUSEGRAD_RARELY for (int iteration = 0; iteration < kWidth<Lane> * wanted; ++iteration) {
    const int lane = iteration / wanted;
    const int input = iteration % wanted;
    auto moved = in_lane<Dual<RealOf<Lane>>>(inputs, lane);
    moved[input / 3][input % 3].derivative = 1;
    const Vectors<Dual<RealOf<Lane>>, Results> results = function(moved);
    RealOf<Lane> sum = 0;
    FUSEGRAD_RARELY for (std::size_t k = 0; k < 3 * Results; ++k) sum +=
        results[k / 3][k % 3].derivative * Lanes<Lane>::get(at_results[k / 3][k % 3], lane);
    Lanes<Lane>::set(gradients[input / 3][input % 3], lane, sum);
  }
  return gradients;
}

}  // namespace fusegrad::kernels
