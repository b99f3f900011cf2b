/// A lane type holds one number of each of the estimates that are worked on together: a SIMD vector
/// on the CPU, a scalar in a CUDA thread. Arithmetic and comparisons are the language's own, and this
/// file adds the rest.
///
/// Code on lanes selects instead of branching. It may skip work under `if (any(...))`, but only work
/// that would leave every lane as it is, so that no estimate's bits depend on its neighbours.
/// Literals are written `0.5F`, which keeps a float32 lane in float32 and is exact in float64.
#pragma once

#include <cmath>
#include <cstddef>
#include <limits>
#include <numbers>
#include <type_traits>

#include "fusegrad/numbers.hpp"
#include "kernels/linalg/sharing.hpp"

// A source file for fixed sizes defines FUSEGRAD_UNROLLED. Its loops and calls are then laid out flat,
// which is what lets a matrix live in registers. For run-time sizes that would only cost build time.
#if defined(__CUDACC__) && defined(FUSEGRAD_UNROLLED)
#define FUSEGRAD_KERNEL __device__ __forceinline__
#define FUSEGRAD_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define FUSEGRAD_KERNEL __device__ inline
#define FUSEGRAD_UNROLL _Pragma("unroll 1")
#elif defined(FUSEGRAD_UNROLLED)
#define FUSEGRAD_KERNEL __attribute__((always_inline)) inline
#define FUSEGRAD_UNROLL _Pragma("GCC unroll 36")
#else
#define FUSEGRAD_KERNEL inline
#define FUSEGRAD_UNROLL
#endif

// A FUSEGRAD_NOINLINE function is compiled once for all costs and rules, which keeps the build quick and the
// code in cache; but not in CUDA at a fixed size, where a call would push matrices out of the registers, nor
// in a file that defines FUSEGRAD_FLAT. A FUSEGRAD_RARE one is reached only by bad items.
#if defined(__CUDACC__) && defined(FUSEGRAD_UNROLLED)
#define FUSEGRAD_NOINLINE FUSEGRAD_KERNEL
#define FUSEGRAD_RARE __device__ inline
#elif defined(__CUDACC__)
#define FUSEGRAD_NOINLINE __device__ __noinline__
#define FUSEGRAD_RARE FUSEGRAD_NOINLINE
#elif defined(FUSEGRAD_FLAT)
#define FUSEGRAD_NOINLINE FUSEGRAD_KERNEL
#define FUSEGRAD_RARE __attribute__((noinline, cold))
#else
#define FUSEGRAD_NOINLINE __attribute__((noinline))
#define FUSEGRAD_RARE __attribute__((noinline, cold))
#endif

// A FUSEGRAD_PRIMITIVE is such a function of this folder. Crews have it inlined, since a call would put the
// handles of its arrays in local memory.
#if defined(__CUDACC__) && defined(FUSEGRAD_IN_CREWS)
#define FUSEGRAD_PRIMITIVE __device__ __forceinline__
#else
#define FUSEGRAD_PRIMITIVE FUSEGRAD_NOINLINE
#endif

// A FUSEGRAD_CALLED function is never inlined, so that another file can compile it. A FUSEGRAD_FLATTEN one
// has its helpers inlined at any d.
#ifdef __CUDACC__
#define FUSEGRAD_CALLED __device__ __noinline__
#define FUSEGRAD_FLATTEN
#else
#define FUSEGRAD_CALLED __attribute__((noinline))
#define FUSEGRAD_FLATTEN __attribute__((flatten))
#endif

/// A loop over axes, entries or lanes.
// NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is being declared.
#define FUSEGRAD_FOR(i, begin, end) FUSEGRAD_UNROLL for (int i = (begin), i##_end = (end); i < i##_end; ++i)

/// A loop that only bad items reach. nvcc would unroll it, in every kernel.
#ifdef __CUDACC__
#define FUSEGRAD_RARELY _Pragma("unroll 1")
#else
#define FUSEGRAD_RARELY
#endif

/// A loop of a few iterations, known when compiling, whose values are to be in registers at any d.
#ifdef __CUDACC__
#define FUSEGRAD_EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)
#else
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define FUSEGRAD_EACH(i, count) _Pragma("GCC unroll 16") for (int i = 0; i < (count); ++i)
#endif

namespace fusegrad::kernels {

/// The largest d whose matrices fit on a stack, or in the registers of a warp.
inline constexpr int kMaxLaneDim = 32;

inline constexpr double kPi = std::numbers::pi;
inline constexpr double kLog2Pi = 1.83787706640934548356;

/// What differs between lane types. This is the scalar one; cpu/simd.hpp has the vectors.
template <class Lane>
struct Lanes {
  using Real = Lane;
  using Wide = double;
  static constexpr int kWidth = 1;

  static FUSEGRAD_KERNEL Real get(Lane x, int /*lane*/) { return x; }
  static FUSEGRAD_KERNEL void set(Lane& x, int /*lane*/, Real value) { x = value; }
  static FUSEGRAD_KERNEL bool any(Lane mask) { return mask; }
  static FUSEGRAD_KERNEL Lane abs(Lane x) { return std::abs(x); }
  static FUSEGRAD_KERNEL Lane log(Lane x) { return std::log(x); }
  static FUSEGRAD_KERNEL Lane log1p(Lane x) { return std::log1p(x); }
  static FUSEGRAD_KERNEL Lane exp(Lane x) { return std::exp(x); }
  static FUSEGRAD_KERNEL Lane expm1(Lane x) { return std::expm1(x); }
  static FUSEGRAD_KERNEL Lane sqrt(Lane x) { return std::sqrt(x); }
  static FUSEGRAD_KERNEL Lane narrow(Wide x) { return static_cast<Lane>(x); }
  static FUSEGRAD_KERNEL Wide widen(Lane x) { return x; }

  /// Lane k of `out[j]` becomes `base[rows[k] * stride + j]`, for j below `count`.
  static FUSEGRAD_KERNEL void load(const Real* base, const Index* rows, std::size_t stride, int count,
                                   Lane* out) {
    FUSEGRAD_SPREAD(j, 0, count) out[j] = base[rows[0] * stride + j];
  }

  static FUSEGRAD_KERNEL void store(Real* base, const Index* rows, std::size_t stride, int count,
                                    const Lane* in) {
    FUSEGRAD_SPREAD(j, 0, count) base[rows[0] * stride + j] = in[j];
  }
};

template <class Lane>
using RealOf = typename Lanes<Lane>::Real;

/// A lane type's counterpart in float64. Means stay wide until they have been subtracted from each other.
template <class Lane>
using Wide = typename Lanes<Lane>::Wide;

template <class Lane>
using Mask = decltype(Lane{} < Lane{});

template <class Lane>
inline constexpr int kWidth = Lanes<Lane>::kWidth;

template <class Lane>
inline constexpr RealOf<Lane> kInfinity = std::numeric_limits<RealOf<Lane>>::infinity();

template <class Lane>
inline constexpr RealOf<Lane> kLargest = std::numeric_limits<RealOf<Lane>>::max();

template <class Lane>
inline constexpr RealOf<Lane> kSmallestNormal = std::numeric_limits<RealOf<Lane>>::min();

template <class Lane>
inline constexpr RealOf<Lane> kUnitRoundoff = std::numeric_limits<RealOf<Lane>>::epsilon() / 2;

template <class Lane>
FUSEGRAD_KERNEL Lane constant(double value) {
  return static_cast<RealOf<Lane>>(value) - Lane{};
}

template <class Condition, class Lane>
FUSEGRAD_KERNEL Lane select(Condition condition, Lane yes, Lane no) {
  return condition ? yes : no;
}

template <class Condition, class Lane>
FUSEGRAD_KERNEL void swap_where(Condition condition, Lane& a, Lane& b) {
  const Lane first = a;
  a = select(condition, b, first);
  b = select(condition, first, b);
}

template <class Condition>
FUSEGRAD_KERNEL bool any(Condition condition) {
  return Lanes<Condition>::any(condition);
}

template <class Lane>
FUSEGRAD_KERNEL Lane min(Lane a, Lane b) {
  return a < b ? a : b;
}

/// `b` if either is NaN, so `max(0, x)` clamps rounding errors and still shows an overflow.
template <class Lane>
FUSEGRAD_KERNEL Lane max(Lane a, Lane b) {
  return a > b ? a : b;
}

template <class Lane>
FUSEGRAD_KERNEL Lane abs(Lane x) {
  return Lanes<Lane>::abs(x);
}

template <class Lane>
FUSEGRAD_KERNEL Lane log(Lane x) {
  return Lanes<Lane>::log(x);
}

template <class Lane>
FUSEGRAD_KERNEL Lane log1p(Lane x) {
  return Lanes<Lane>::log1p(x);
}

template <class Lane>
FUSEGRAD_KERNEL Lane exp(Lane x) {
  return Lanes<Lane>::exp(x);
}

template <class Lane>
FUSEGRAD_KERNEL Lane expm1(Lane x) {
  return Lanes<Lane>::expm1(x);
}

template <class Lane>
FUSEGRAD_KERNEL Lane sqrt(Lane x) {
  return Lanes<Lane>::sqrt(x);
}

/// Applies a scalar function lane by lane, for what is rare or has no accurate SIMD form.
template <class Lane, class Function>
FUSEGRAD_KERNEL Lane map_lanes(Lane x, Function function) {
  for (int lane = 0; lane < kWidth<Lane>; ++lane) {
    Lanes<Lane>::set(x, lane, static_cast<RealOf<Lane>>(function(Lanes<Lane>::get(x, lane))));
  }
  return x;
}

template <class Lane>
FUSEGRAD_KERNEL Lane narrow(Wide<Lane> x) {
  return Lanes<Lane>::narrow(x);
}

template <class Lane>
FUSEGRAD_KERNEL Wide<Lane> widen(Lane x) {
  return Lanes<Lane>::widen(x);
}

}  // namespace fusegrad::kernels
