/// A tape's functions of one or two numbers.
#pragma once

#include <cmath>

#include "kernels/linalg/lane.hpp"
#include "kernels/tape/tape.hpp"

namespace fusegrad::kernels {

FUSEGRAD_KERNEL double scalar_function_of(Op op, double a, double b) {
  switch (op) {
    case Op::power: return std::pow(a, b);
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::atan2: return std::atan2(a, b);
    default: return std::tanh(a);
  }
}

/// A NaN comes out of `max` too, so that it ends as `not_finite` and not as a plausible number.
template <class Lane>
FUSEGRAD_NOINLINE Lane function_of(Op op, Lane a, Lane b) {
  const Lane one = constant<Lane>(1);
  switch (op) {
    case Op::divide: return a / b;
    case Op::chain: return select(a == 0 || b == 0, Lane{}, a * b);
    case Op::exp: return exp(a);
    case Op::log: return log(a);
    case Op::sqrt: return sqrt(a);
    case Op::softplus: return max(Lane{}, a) + log1p(exp(-abs(a)));
    case Op::logistic: return exp(min(Lane{}, a)) / (1 + exp(-abs(a)));
    case Op::abs: return abs(a);
    case Op::sign: return select(a > 0, one, select(a < 0, -one, a));
    case Op::max: return select(abs(a) >= 0, max(a, b), a);
    case Op::at_least: return select(a >= b, one, Lane{});
    default: break;
  }
  // Lane by lane, since xsimd's atan2 and pow are wrong at 0.
  for (int lane = 0; lane < kWidth<Lane>; ++lane) {
    const double value = scalar_function_of(op, Lanes<Lane>::get(a, lane), Lanes<Lane>::get(b, lane));
    Lanes<Lane>::set(a, lane, static_cast<RealOf<Lane>>(value));
  }
  return a;
}

}  // namespace fusegrad::kernels
