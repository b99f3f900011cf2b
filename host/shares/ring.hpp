/// Fixed-point numbers in the integers modulo 2²⁵⁶: a sign bit, 32 bits of room for sums, 95 before the point
/// and 128 after it.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "fusegrad/shares.hpp"

namespace fusegrad::shares {

using Elements = std::vector<RingElement>;

/// One value stays below this in size.
inline constexpr double kValueLimit = 0x1p95;
inline constexpr std::uint32_t kMostSummands = std::numeric_limits<std::uint32_t>::max();

/// Nothing if it is out of range, or NaN.
std::optional<RingElement> to_ring(double value);
double from_ring(const RingElement& element);

/// Whether it can be the sum of so many values. Shares that do not belong together almost never give one.
bool is_sum_of(const RingElement& element, std::uint32_t summands);

void add(RingElement& sum, const RingElement& term);
void add(std::span<RingElement> sums, std::span<const RingElement> summands);
void subtract(RingElement& sum, const RingElement& term);

/// Multiplies two numbers, not two shares. The product is rounded only to the last of the 128 bits.
RingElement product(const RingElement& a, const RingElement& b);

/// From the operating system, through libsodium.
RingElement random_element();

/// Each party's additive shares of the values.
std::vector<Elements> split(Elements values, int parties);

/// Throws `std::invalid_argument` unless `present` is each of 0 to `parties` − 1 once.
void check_parties(std::span<const int> present, int parties);

}  // namespace fusegrad::shares
