#pragma once

#include <cmath>

#include "kernels/linalg/lane.hpp"

namespace fusegrad::kernels {

template <class Lane>
struct NormalTail {
  Lane minus_log_cdf;  ///< −log Φ(z)
  Lane hazard;         ///< φ(z)/Φ(z)
};

/// Far below 0, Φ and φ both underflow while their ratio is about −z. There the ratio comes from Laplace's
/// continued fraction, and Φ from the ratio.
FUSEGRAD_KERNEL NormalTail<double> scalar_normal_tail(double z) {
  const double minus_log_density = 0.5 * (z * z + kLog2Pi);
  if (z < -3) {
    double hazard = -z;
    for (int term = 60; term > 0; --term) hazard = term / hazard - z;
    return {.minus_log_cdf = minus_log_density + std::log(hazard), .hazard = hazard};
  }
  const double smaller_side = 0.5 * std::erfc(std::abs(z) / std::numbers::sqrt2);
  return {.minus_log_cdf = z > 0 ? -std::log1p(-smaller_side) : -std::log(smaller_side),
          .hazard = std::exp(-minus_log_density) / (z > 0 ? 1 - smaller_side : smaller_side)};
}

/// Lane by lane and in float64, since xsimd's erfc is off by up to 5e7 roundoffs.
template <class Lane>
FUSEGRAD_KERNEL NormalTail<Lane> normal_tail(Lane z) {
  NormalTail<Lane> tail{};
  for (int lane = 0; lane < kWidth<Lane>; ++lane) {
    const NormalTail<double> one = scalar_normal_tail(Lanes<Lane>::get(z, lane));
    Lanes<Lane>::set(tail.minus_log_cdf, lane, static_cast<RealOf<Lane>>(one.minus_log_cdf));
    Lanes<Lane>::set(tail.hazard, lane, static_cast<RealOf<Lane>>(one.hazard));
  }
  return tail;
}

}  // namespace fusegrad::kernels
