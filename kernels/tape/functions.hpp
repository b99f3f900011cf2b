/// A tape's functions of one or two numbers.
#pragma once

#include <cmath>

#include "kernels/linalg/lane.hpp"
#include "kernels/tape/tape.hpp"

namespace fusegrad::kernels {

/// A derivative of sin(a)/a. Near 0 the quotients cancel, so there it is the series.
FUSEGRAD_KERNEL double sinc(double a, int order) {
  double sum = 0;
  if (std::abs(a) < 1) {
    double term = order % 2 == 0 ? 1 : a;  // aᵐ/m!, where m + order is even
    if ((order + 1) / 2 % 2 == 1) term = -term;
    for (int m = order % 2; m < 20; m += 2) {
      sum += term / (m + order + 1);
      term *= -a * a / ((m + 1) * (m + 2));
    }
    return sum;
  }
  for (int n = 0; n <= order; ++n) {
    const double wave = n % 2 == 0 ? std::sin(a) : std::cos(a);
    sum = ((n % 4 < 2 ? wave : -wave) - n * sum) / a;
  }
  return sum;
}

FUSEGRAD_KERNEL double scalar_function_of(Op op, double a, double b) {
  switch (op) {
    case Op::power: return std::pow(a, b);
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::sinc: return sinc(a, static_cast<int>(b));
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
