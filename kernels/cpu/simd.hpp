/// The CPU's lane types: the compiler's own vectors, which mean the same at every width, with xsimd
/// for the elementary functions.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numbers>
#include <type_traits>
#include <utility>

#include <xsimd/xsimd.hpp>

#include "kernels/cpu/transpose.hpp"
#include "kernels/linalg/lane.hpp"

namespace fusegrad::kernels {

/// A full register of the instruction set that this file is being compiled for.
template <class Real>
using Register = Simd<Real, xsimd::batch<Real>::size>;

/// The largest d with an estimate in each lane. Beyond, a register's matrices outgrow the caches.
inline constexpr int kMaxMediumDim = 128;

template <class V>
concept SimdVector = !std::is_class_v<V> && requires(V x) { x[0]; };

/// The lanes of a float32 register in float64.
struct TwoRegisters {
  Register<double> low;
  Register<double> high;

  friend FUSEGRAD_SIMD TwoRegisters operator+(TwoRegisters a, TwoRegisters b) {
    return {a.low + b.low, a.high + b.high};
  }
  friend FUSEGRAD_SIMD TwoRegisters operator-(TwoRegisters a, TwoRegisters b) {
    return {a.low - b.low, a.high - b.high};
  }
  friend FUSEGRAD_SIMD TwoRegisters operator-(double a, TwoRegisters b) { return {a - b.low, a - b.high}; }
  friend FUSEGRAD_SIMD TwoRegisters operator*(TwoRegisters a, TwoRegisters b) {
    return {a.low * b.low, a.high * b.high};
  }
  friend FUSEGRAD_SIMD TwoRegisters operator/(TwoRegisters a, TwoRegisters b) {
    return {a.low / b.low, a.high / b.high};
  }
  friend FUSEGRAD_SIMD TwoRegisters select(Mask<Register<float>> condition, TwoRegisters yes,
                                           TwoRegisters no) {
    using WideMask = Mask<Register<double>>;
    return {__builtin_convertvector(half<0>(condition), WideMask) < 0 ? yes.low : no.low,
            __builtin_convertvector(half<1>(condition), WideMask) < 0 ? yes.high : no.high};
  }
};

/// Applies one of xsimd's functions. It is not inlined, since they are long and a cost's rare path calls one
/// for each axis.
template <class V, class Function>
[[gnu::noinline, gnu::flatten, gnu::const]] V elementary(V x, Function function) {
  return function(xsimd::make_sized_batch_t<ElementOf<V>, kElements<V>>(x)).data;
}

/// Compares each lane with those from 1 to `Most` places on, round the end.
template <int Most, class V, int... I>
FUSEGRAD_SIMD V equals_a_rotation(V x, std::integer_sequence<int, I...> lanes) {
  const V same = x == shuffled<(I + Most) % kElements<V>...>(x, x);
  if constexpr (Most == 1) {
    return same;
  } else {
    return same | equals_a_rotation<Most - 1>(x, lanes);
  }
}

template <SimdVector V>
struct Lanes<V> {
  using Real = ElementOf<V>;
  using Wide = std::conditional_t<std::is_same_v<Real, float>, TwoRegisters, V>;
  static constexpr int kWidth = kElements<V>;

  static FUSEGRAD_SIMD Real get(V x, int lane) { return x[lane]; }
  static FUSEGRAD_SIMD void set(V& x, int lane, Real value) { x[lane] = value; }

  static FUSEGRAD_SIMD bool any(V mask) {
#ifdef __AVX512DQ__
    if constexpr (sizeof(V) == 64) return _mm512_movepi32_mask(std::bit_cast<__m512i>(mask)) != 0;
#endif
#ifdef __AVX__  // One instruction, where xsimd compares and then tests
    if constexpr (sizeof(V) == 32) return _mm256_movemask_ps(std::bit_cast<__m256>(mask)) != 0;
    if constexpr (sizeof(V) == 16) return _mm_movemask_ps(std::bit_cast<__m128>(mask)) != 0;
#endif
    using Words = xsimd::make_sized_batch_t<std::int32_t, sizeof(V) / 4>;
    return xsimd::any(std::bit_cast<Words>(mask) < Words(0));
  }

  static FUSEGRAD_SIMD std::array<Index, kWidth> count_from(Index first) {
    Simd<Index, kWidth> steps{};
    FUSEGRAD_EACH(lane, kWidth) steps[lane] = lane;
    return std::bit_cast<std::array<Index, kWidth>>(first + steps);
  }

  /// Whether two lanes have the same row.
  static FUSEGRAD_SIMD bool repeats(const Index* rows) {
    Simd<Index, kWidth> own;
    std::memcpy(&own, rows, sizeof own);
    const auto same = equals_a_rotation<kWidth / 2>(own, std::make_integer_sequence<int, kWidth>{});
    if constexpr (kWidth == 2) {
      return same[0] != 0;
    } else {
      return kernels::any(same);
    }
  }

  static FUSEGRAD_SIMD V abs(V x) {
    return std::bit_cast<V>(std::bit_cast<Mask<V>>(x) & ~std::bit_cast<Mask<V>>(-V{}));
  }

  static FUSEGRAD_SIMD V sqrt(V x) { return xsimd::sqrt(xsimd::make_sized_batch_t<Real, kWidth>(x)).data; }
  /// xsimd 8 is far out on subnormal numbers, so those are first scaled up.
  static V log(V x) {
    return elementary(x, [](auto batch) {
      constexpr Real kScale = 0x1p64;
      constexpr Real kLogOfScale = 64 * std::numbers::ln2_v<Real>;
      const auto is_tiny = batch < decltype(batch)(std::numeric_limits<Real>::min());
      const auto found = xsimd::log(xsimd::select(is_tiny, batch * kScale, batch));
      return xsimd::select(is_tiny, found - kLogOfScale, found);
    });
  }
  static V log1p(V x) {
    return elementary(x, [](auto batch) { return xsimd::log1p(batch); });
  }
  static V exp(V x) {
    return elementary(x, [](auto batch) { return xsimd::exp(batch); });
  }
  static V expm1(V x) {
    return elementary(x, [](auto batch) { return xsimd::expm1(batch); });
  }

  static FUSEGRAD_SIMD V narrow(Wide x) {
    if constexpr (std::is_same_v<Wide, V>) {
      return x;
    } else {
      return join(__builtin_convertvector(x.low, HalfOf<V>), __builtin_convertvector(x.high, HalfOf<V>));
    }
  }

  static FUSEGRAD_SIMD Wide widen(V x) {
    if constexpr (std::is_same_v<Wide, V>) {
      return x;
    } else {
      return {__builtin_convertvector(half<0>(x), Register<double>),
              __builtin_convertvector(half<1>(x), Register<double>)};
    }
  }

  static FUSEGRAD_SIMD void load(const Real* base, const Index* rows, std::size_t stride, int count, V* out) {
    load_rows(base, rows, stride, count, out);
  }

  static FUSEGRAD_SIMD void store(Real* base, const Index* rows, std::size_t stride, int count, const V* in) {
    store_rows(base, rows, stride, count, in);
  }
};

template <>
struct Lanes<TwoRegisters> {
  using Real = double;
  static constexpr int kHalf = kElements<Register<double>>;
  static constexpr int kWidth = 2 * kHalf;

  static FUSEGRAD_SIMD double get(TwoRegisters x, int lane) {
    return lane < kHalf ? x.low[lane] : x.high[lane - kHalf];
  }

  static FUSEGRAD_SIMD void set(TwoRegisters& x, int lane, double value) {
    if (lane < kHalf) {
      x.low[lane] = value;
    } else {
      x.high[lane - kHalf] = value;
    }
  }

  /// Only means and counts are wide, so `count` is at most `kMaxMediumDim`.
  static FUSEGRAD_SIMD void load(const double* base, const Index* rows, std::size_t stride, int count,
                                 TwoRegisters* out) {
    Register<double> low[kMaxMediumDim];
    Register<double> high[kMaxMediumDim];
    load_rows(base, rows, stride, count, low);
    load_rows(base, rows + kHalf, stride, count, high);
    FUSEGRAD_FOR(j, 0, count) out[j] = {low[j], high[j]};
  }

  static FUSEGRAD_SIMD void store(double* base, const Index* rows, std::size_t stride, int count,
                                  const TwoRegisters* in) {
    Register<double> low[kMaxMediumDim];
    Register<double> high[kMaxMediumDim];
    FUSEGRAD_FOR(j, 0, count) {
      low[j] = in[j].low;
      high[j] = in[j].high;
    }
    store_rows(base, rows, stride, count, low);
    store_rows(base, rows + kHalf, stride, count, high);
  }
};

}  // namespace fusegrad::kernels
