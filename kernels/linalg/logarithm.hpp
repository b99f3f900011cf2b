/// The logarithm of a number that is known to be positive and normal.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

#include "kernels/linalg/lane.hpp"

namespace fusegrad::kernels {

/// log x to within 2 ulps. For any other x the result means nothing.
///
/// On a CPU, a library's `log` is a call that empties the registers, and half of it is special cases. That
/// would be a fifth of the time of a small cost.
///
/// Here x = 2ᵏ (1 + f) with 1 + f from √½ to √2, and log(1 + f) is the series of 2 atanh s for s = f/(2 + f).
/// Its first term is written f − s f, so that the rounding of s hardly counts.
template <class Lane>
FUSEGRAD_KERNEL Lane log_of_normal(Lane x) {
#ifdef __CUDACC__
  return log(x);
#else
  using Real = RealOf<Lane>;
  using Word = std::conditional_t<sizeof(Real) == 8, std::uint64_t, std::uint32_t>;
  using Words [[gnu::vector_size(sizeof(Lane))]] = Word;
  constexpr int kFractionBits = std::numeric_limits<Real>::digits - 1;
  constexpr Word kUnit = Word{1} << kFractionBits;
  constexpr auto kOne = std::bit_cast<Word>(Real{1});
  constexpr auto kRootHalf = std::bit_cast<Word>(std::numbers::sqrt2_v<Real> / 2);
  constexpr auto kWhole = static_cast<Real>(kUnit);  // A whole number can be written into its fraction.

  const Words bits = std::bit_cast<Words>(x) + (kOne - kRootHalf);
  const Lane k = std::bit_cast<Lane>(bits >> kFractionBits | std::bit_cast<Word>(kWhole)) -
                 (kWhole + (kOne >> kFractionBits));
  const Lane f = std::bit_cast<Lane>((bits & (kUnit - 1)) + kRootHalf) - 1;
  const Lane s = f / (2 + f);
  const Lane z = s * s;

  // The terms 2 zⁿ/(2n + 1) go in pairs, so that few products wait for each other.
  const auto pair = [z](int n) {
    return constant<Lane>(2.0 / (2 * n + 1)) + z * constant<Lane>(2.0 / (2 * n + 3));
  };
  const Lane z2 = z * z;
  Lane series = pair(1) + z2 * pair(3);
  if constexpr (sizeof(Real) == 8)
    series += (z2 * z2) * (pair(5) + z2 * (pair(7) + z2 * constant<Lane>(2.0 / 19)));
  return k * std::numbers::ln2_v<Real> + (f - s * (f - z * series));
#endif
}

}  // namespace fusegrad::kernels
